"""Rules out tokens, by setting their scores to IMPOSSIBLE."""

from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN
from captionzoo.decoding.options import SearchOptions
from captionzoo.zoo.contracts import Tensor

IMPOSSIBLE = -1e9


def constrain(log_probs: Tensor, written: Tensor, position: Tensor, options: SearchOptions) -> Tensor:
    # log_probs: [inputs, beams, vocabulary]; written: [inputs, beams, max_length + 1], PAD from `position` on
    token = ops.arange(log_probs.shape[-1])
    special = (token == PAD) | (token == START) | (token == UNKNOWN)
    banned = ops.where(token == END, position < options.min_length, special | (position == options.max_length))
    log_probs = ops.where(banned, IMPOSSIBLE, log_probs)
    if 0 < options.no_repeat <= options.max_length:
        log_probs = _ban_repeats(log_probs, written, position, options.no_repeat)
    return log_probs


def _ban_repeats(log_probs: Tensor, written: Tensor, position: Tensor, size: int) -> Tensor:
    """Bans each token that has already followed the latest `size - 1` tokens."""
    starts = written.shape[-1] - size + 1
    followers = written[..., size - 1 :]
    for offset in range(size - 1):
        latest = ops.take(written, ops.maximum(position - size + 1 + offset, 0), axis=-1)
        followers = ops.where(written[..., offset : offset + starts] == latest[..., None], followers, PAD)
    followers = ops.reshape(followers, (-1, starts))
    flat = ops.reshape(ops.arange(ops.shape(followers)[0])[:, None] * log_probs.shape[-1] + followers, (-1, 1))
    banned = ops.scatter_update(ops.reshape(log_probs, (-1,)), flat, ops.full(ops.shape(flat)[:1], IMPOSSIBLE))
    return ops.reshape(banned, ops.shape(log_probs))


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
