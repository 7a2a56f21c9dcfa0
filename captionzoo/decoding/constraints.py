"""Rules out tokens, by setting their scores to IMPOSSIBLE."""

from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN
from captionzoo.decoding.options import IMPOSSIBLE, SearchOptions
from captionzoo.zoo.contracts import Tensor


def only_words(logits: Tensor, written: Tensor, position: Tensor, options: SearchOptions) -> Tensor:
    """Bans repeats and every special token; the search weighs endings apart."""
    # logits: [inputs, beams, vocabulary]; written: [inputs, beams, max_length + 1], PAD from `position` on
    written = ops.reshape(written, (-1, written.shape[-1]))
    rows = ops.shape(written)[0]
    banned = ops.broadcast_to(ops.convert_to_tensor([PAD, START, END, UNKNOWN], "int32"), (rows, 4))
    if 0 < options.no_repeat <= options.max_length:
        banned = ops.concatenate([banned, _followers(written, position, options.no_repeat)], axis=1)
    cells = ops.reshape(ops.arange(rows)[:, None] * logits.shape[-1] + banned, (-1, 1))
    bans = ops.scatter(cells, ops.full(ops.shape(cells)[:1], IMPOSSIBLE), (rows * logits.shape[-1],))
    return logits + ops.reshape(bans, ops.shape(logits))


def _followers(written: Tensor, position: Tensor, size: int) -> Tensor:
    """Each token that has already followed the latest `size - 1` tokens, among PADs."""
    starts = written.shape[-1] - size + 1
    followers = written[:, size - 1 :]
    for offset in range(size - 1):
        latest = ops.take(written, ops.maximum(position - size + 1 + offset, 0), axis=-1)
        followers = ops.where(written[:, offset : offset + starts] == latest[:, None], followers, PAD)
    return followers


def sharpen(log_probs: Tensor, options: SearchOptions) -> Tensor:
    """Applies temperature, then top-k, then top-p, and normalises again."""
    scaled = log_probs / options.temperature
    if options.top_k or options.top_p < 1:
        size = log_probs.shape[-1]
        best, _ = ops.top_k(scaled, min(options.top_k or size, size))
        mass = ops.softmax(best)
        needed = ops.cumsum(mass, axis=-1) - mass < options.top_p
        lowest = ops.min(ops.where(needed, best, best[..., :1]), axis=-1, keepdims=True)
        scaled = ops.where(scaled < lowest, IMPOSSIBLE, scaled)
    return ops.where(log_probs > IMPOSSIBLE / 2, ops.log_softmax(scaled), IMPOSSIBLE)
