"""Beam search and sampling for a whole batch, as one loop of fixed shapes that XLA can compile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START
from captionzoo.decoding.constraints import IMPOSSIBLE, constrain, sharpen
from captionzoo.decoding.noise import gumbel
from captionzoo.decoding.options import SearchOptions
from captionzoo.zoo.contracts import Batch, Generator, Tensor

GROUP = 64

Step = Callable[[Any, Tensor, Tensor], tuple[Tensor, Any]]


class Hypotheses(NamedTuple):
    """Best first. Where there are fewer texts than beams, the rest score about IMPOSSIBLE."""

    tokens: Tensor  # [inputs, beams, max_length + 1], PAD after the last word
    scores: Tensor  # [inputs, beams]


class _Choice(NamedTuple):
    parents: Tensor  # the beam that each new beam continues
    tokens: Tensor
    totals: Tensor
    ended_totals: Tensor  # for each old beam, its total if it ends here


def generate(model: Generator, inputs: Batch, options: SearchOptions, seeds: Tensor) -> Hypotheses:
    """`seeds` holds an int32 for each input, so that its draws do not depend on the rest of the batch."""
    context, cache = model.prefill(model.encode(inputs), options.beams, options.max_length + 1)
    return search(lambda *arguments: model.step(context, *arguments), cache, options, seeds)


def search(step: Step, cache: Any, options: SearchOptions, seeds: Tensor) -> Hypotheses:
    """`step(cache, tokens, position)` returns logits and the new cache."""
    shape = (ops.shape(seeds)[0], options.beams)
    blank = ops.full((*shape, options.max_length + 1), PAD, "int32")
    # Beams begin alike, so all but one wait; samples each go their own way.
    starts = (ops.arange(options.beams) == 0) | (options.method == "sample")
    alive = Hypotheses(blank, ops.broadcast_to(ops.where(starts, 0.0, IMPOSSIBLE), shape))
    ended = Hypotheses(blank, ops.full(shape, IMPOSSIBLE))

    def unfinished(position: Tensor, latest: Tensor, cache: Any, alive: Hypotheses, ended: Hypotheses) -> Tensor:
        return (position <= options.max_length) & ops.any(alive.scores > IMPOSSIBLE / 2)

    def advance(position: Tensor, latest: Tensor, cache: Any, alive: Hypotheses, ended: Hypotheses) -> tuple:
        logits, cache = step(cache, latest, position)
        log_probs = constrain(ops.log_softmax(ops.cast(logits, "float32")), alive.tokens, position, options)
        choose = _choose_samples if options.method == "sample" else _choose_beams
        choice = choose(log_probs, alive.scores, position, options, seeds)

        penalty = ops.cast(position + 1, "float32") ** options.length_penalty
        scores = ops.where(choice.ended_totals > IMPOSSIBLE / 2, choice.ended_totals / penalty, IMPOSSIBLE)
        best_scores, best = ops.top_k(ops.concatenate([ended.scores, scores], axis=1), options.beams)
        ended = Hypotheses(_take_beams(ops.concatenate([ended.tokens, alive.tokens], axis=1), best), best_scores)

        # An input stops for good once no open beam is ahead of its worst ended one, whatever the others do.
        hopeful = ops.max(choice.totals, axis=1, keepdims=True) / penalty > best_scores[:, -1:]
        here = ops.arange(options.max_length + 1) == position
        written = ops.where(here, choice.tokens[..., None], _take_beams(alive.tokens, choice.parents))
        alive = Hypotheses(written, ops.where(hopeful, choice.totals, IMPOSSIBLE))
        if options.beams > 1 and options.method != "sample":
            cache = keras.tree.map_structure(lambda leaf: _take_beams(leaf, choice.parents), cache)
        return position + 1, choice.tokens, cache, alive, ended

    first = (ops.convert_to_tensor(0, "int32"), ops.full(shape, START, "int32"), cache, alive, ended)
    return ops.while_loop(unfinished, advance, first)[-1]


def _choose_beams(
    log_probs: Tensor, totals: Tensor, position: Tensor, options: SearchOptions, seeds: Tensor
) -> _Choice:
    size = log_probs.shape[-1]
    candidates = ranks = totals[..., None] + log_probs
    if options.method == "random-beam":
        ranks = totals[..., None] + sharpen(log_probs, options) + gumbel(seeds, position, options.beams, size)

    def flat(scores: Tensor) -> Tensor:
        return ops.reshape(scores, (-1, options.beams * size))

    # One search over words and endings together: with at most one ending a beam, twice the beams holds enough words.
    top_ranks, top = _top_k(flat(ranks), 2 * options.beams)
    ends = ranks[..., END] >= top_ranks[:, options.beams - 1, None]
    word_ranks, order = ops.top_k(ops.where(top % size == END, IMPOSSIBLE, top_ranks), options.beams)
    words = ops.take_along_axis(top, order, axis=1)
    word_totals = ops.where(word_ranks > IMPOSSIBLE / 2, ops.take_along_axis(flat(candidates), words, 1), IMPOSSIBLE)
    return _Choice(words // size, words % size, word_totals, ops.where(ends, candidates[..., END], IMPOSSIBLE))


def _choose_samples(
    log_probs: Tensor, totals: Tensor, position: Tensor, options: SearchOptions, seeds: Tensor
) -> _Choice:
    beams, size = log_probs.shape[1:]
    if 0 < options.top_k < size:  # noise for a whole large vocabulary would cost as much as the model's step
        found = _top_k(ops.reshape(log_probs, (-1, size)), options.top_k)
        best, allowed = (ops.reshape(each, (-1, beams, options.top_k)) for each in found)
        drawn = ops.argmax(sharpen(best, options) + gumbel(seeds, position, beams, size, allowed), axis=-1)
        tokens = ops.take_along_axis(allowed, drawn[..., None], axis=-1)[..., 0]
    else:
        tokens = ops.argmax(sharpen(log_probs, options) + gumbel(seeds, position, beams, size), axis=-1)
    totals = totals + ops.take_along_axis(log_probs, tokens[..., None], axis=-1)[..., 0]
    parents = ops.broadcast_to(ops.arange(options.beams), ops.shape(tokens))
    ends = tokens == END
    return _Choice(parents, tokens, ops.where(ends, IMPOSSIBLE, totals), ops.where(ends, totals, IMPOSSIBLE))


def _top_k(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`ops.top_k` for long rows, where it is slow. The best scores lie in the groups with the best maxima."""
    groups = -(-scores.shape[-1] // GROUP)
    if groups <= count:
        return ops.top_k(scores, count)
    filled = ops.pad(scores, ((0, 0), (0, groups * GROUP - scores.shape[-1])), constant_values=float("-inf"))
    grouped = ops.reshape(filled, (-1, groups, GROUP))
    _, best_groups = ops.top_k(ops.max(grouped, axis=-1), count)
    best, places = ops.top_k(ops.reshape(_take_beams(grouped, best_groups), (-1, count * GROUP)), count)
    return best, ops.take_along_axis(best_groups, places // GROUP, axis=1) * GROUP + places % GROUP


def _take_beams(per_beam: Tensor, chosen: Tensor) -> Tensor:
    """[inputs, beams, ...] indexed by [inputs, picks], as one gather of whole rows."""
    inputs, beams, *rest = ops.shape(per_beam)
    return ops.take(ops.reshape(per_beam, (-1, *rest)), ops.arange(inputs)[:, None] * beams + chosen, axis=0)
