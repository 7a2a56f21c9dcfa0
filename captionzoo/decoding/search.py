"""Beam search and sampling for a whole batch, as one loop of fixed shapes that can be compiled or converted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START
from captionzoo.decoding.constraints import only_words, sharpen
from captionzoo.decoding.noise import gumbel
from captionzoo.decoding.options import IMPOSSIBLE, SearchOptions
from captionzoo.decoding.ranking import best_of_rows, in_whole_groups
from captionzoo.zoo.beam_log import BeamLog
from captionzoo.zoo.contracts import Batch, Generator, Tensor
from captionzoo.zoo.layers import take_rows

Step = Callable[[Any, Tensor, Tensor], tuple[Tensor, Any]]


class Hypotheses(NamedTuple):
    """Best first. Where there are fewer texts than beams, the rest score about IMPOSSIBLE."""

    tokens: Tensor  # [inputs, beams, max_length + 1], PAD after the last word
    scores: Tensor  # [inputs, beams]


class State(NamedTuple):
    """Where a search stands between two steps."""

    position: Tensor
    latest: Tensor  # the token that each beam has just written [inputs, beams]
    parents: Tensor  # the beam that it then continued
    alive: Hypotheses
    ended: Hypotheses


class _Next(NamedTuple):
    """What may follow each beam. Nothing is normalised but the few that are chosen, to spare passes over the logits."""

    words: Tensor  # logits [inputs, beams, `size` and more]
    ending: Tensor  # the logit of END [inputs, beams]
    normalizer: Tensor  # a logit less this is a log-probability
    size: int  # of the vocabulary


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

    def unfinished(state: State, cache: Any) -> Tensor:
        return ops.max(state.alive.scores) > IMPOSSIBLE / 2

    def take_step(state: State, cache: Any) -> tuple[State, Any]:
        logits, cache = step(cache, state.latest, state.position)
        state = advance(state, logits, options, seeds)
        if options.beams > 1 and options.method != "sample":
            cache = _follow_parents(cache, state.parents)
        return state, cache

    return ops.while_loop(unfinished, take_step, (begin(options, seeds), cache))[0].ended


def begin(options: SearchOptions, seeds: Tensor) -> State:
    """The state before the first token."""
    shape = (ops.shape(seeds)[0], options.beams)
    blank = ops.full((*shape, options.max_length + 1), PAD, "int32")
    # Beams begin alike, so all but one wait; samples each go their own way.
    starts = (ops.arange(options.beams) == 0) | (options.method == "sample")
    alive = Hypotheses(blank, ops.broadcast_to(ops.where(starts, 0.0, IMPOSSIBLE), shape))
    ended = Hypotheses(blank, ops.full(shape, IMPOSSIBLE))
    parents = ops.broadcast_to(ops.arange(options.beams), shape)
    return State(ops.convert_to_tensor(0, "int32"), ops.full(shape, START, "int32"), parents, alive, ended)


def advance(state: State, logits: Tensor, options: SearchOptions, seeds: Tensor) -> State:
    """Chooses each beam's next token. After the last one, no beam is alive."""
    position, _, _, alive, ended = state
    logits = ops.cast(logits, "float32")
    words = only_words(in_whole_groups(logits), alive.tokens, position, options)
    ending = ops.where(position < options.min_length, IMPOSSIBLE, logits[..., END])
    next_up = _Next(words, ending, _log_sum_exp(logits), logits.shape[-1])
    choose = _choose_samples if options.method == "sample" else _choose_beams
    choice = choose(next_up, alive.scores, position, options, seeds)

    penalty = ops.cast(position + 1, "float32") ** options.length_penalty
    scores = ops.where(choice.ended_totals > IMPOSSIBLE / 2, choice.ended_totals / penalty, IMPOSSIBLE)
    best_scores, best = ops.top_k(ops.concatenate([ended.scores, scores], axis=1), options.beams)
    ended = Hypotheses(take_rows(ops.concatenate([ended.tokens, alive.tokens], axis=1), best), best_scores)

    # An input stops for good once no open beam is ahead of its worst ended one, whatever the others do.
    hopeful = ops.max(choice.totals, axis=1, keepdims=True) / penalty > best_scores[:, -1:]
    here = ops.arange(options.max_length + 1) == position
    written = ops.where(here, choice.tokens[..., None], take_rows(alive.tokens, choice.parents))
    alive = Hypotheses(written, ops.where(hopeful, choice.totals, IMPOSSIBLE))
    return State(position + 1, ops.minimum(choice.tokens, next_up.size - 1), choice.parents, alive, ended)


def _choose_beams(next_up: _Next, totals: Tensor, position: Tensor, options: SearchOptions, seeds: Tensor) -> _Choice:
    head_starts = totals - next_up.normalizer
    ended_totals = end_ranks = head_starts + next_up.ending
    if options.method == "beam":
        word_totals, parents, words = best_of_rows(next_up.words, head_starts, options.beams)
        word_ranks = word_totals
    else:
        ranks = _shaped_draws(next_up, position, options, seeds)
        end_ranks = totals + ranks[..., END]
        not_ending = ops.where(ops.arange(ranks.shape[-1]) == END, IMPOSSIBLE, ranks)
        word_ranks, parents, words = best_of_rows(not_ending, totals, options.beams)
        logits = take_rows(ops.reshape(next_up.words, (ops.shape(seeds)[0], -1)), parents * ranks.shape[-1] + words)
        word_totals = take_rows(head_starts, parents) + logits
    is_last = position == options.max_length
    # An ending counts if it is among the best of words and endings together.
    rivals = ops.concatenate([word_ranks, end_ranks], axis=1)
    ends = is_last | (ops.sum(ops.cast(rivals[:, None] > end_ranks[..., None], "int32"), axis=-1) < options.beams)
    word_totals = ops.where(is_last | (word_ranks < IMPOSSIBLE / 2), IMPOSSIBLE, word_totals)
    return _Choice(parents, words, word_totals, ops.where(ends, ended_totals, IMPOSSIBLE))


def _choose_samples(next_up: _Next, totals: Tensor, position: Tensor, options: SearchOptions, seeds: Tensor) -> _Choice:
    _, beams, width = next_up.words.shape
    if 0 < options.top_k < next_up.size:  # noise for a whole large vocabulary would cost as much as the model's step
        each_beam = ops.reshape(next_up.words, (-1, 1, width))
        logits, _, allowed = best_of_rows(each_beam, ops.zeros_like(each_beam[..., 0]), options.top_k)
        logits, allowed = (ops.reshape(each, (-1, beams, options.top_k)) for each in (logits, allowed))
        logits = ops.concatenate([logits, next_up.ending[..., None]], axis=-1)
        allowed = ops.concatenate([allowed, ops.full_like(allowed[..., :1], END)], axis=-1)
        drawn = _argmax(sharpen(logits, options) + gumbel(seeds, position, beams, next_up.size, allowed))
        tokens = ops.take_along_axis(allowed, drawn[..., None], axis=-1)[..., 0]
    else:
        logits = next_up.words
        tokens = drawn = _argmax(_shaped_draws(next_up, position, options, seeds))
    ends = (tokens == END) | (position == options.max_length)
    logit = ops.where(ends, next_up.ending, ops.take_along_axis(logits, drawn[..., None], axis=-1)[..., 0])
    totals = totals + logit - next_up.normalizer
    parents = ops.broadcast_to(ops.arange(beams), ops.shape(tokens))
    return _Choice(parents, tokens, ops.where(ends, IMPOSSIBLE, totals), ops.where(ends, totals, IMPOSSIBLE))


def _shaped_draws(next_up: _Next, position: Tensor, options: SearchOptions, seeds: Tensor) -> Tensor:
    """A rank for every token, the ending too, such that taking the best is drawing."""
    tokens = ops.arange(next_up.words.shape[-1])
    logits = ops.where(tokens == END, next_up.ending[..., None], next_up.words)
    return sharpen(logits, options) + gumbel(seeds, position, options.beams, next_up.size, tokens)


def _argmax(scores: Tensor) -> Tensor:
    """`ops.argmax` also tells 0 from -0, with an operation that LiteRT lacks."""
    return ops.top_k(scores, 1)[1][..., 0]


def _log_sum_exp(logits: Tensor) -> Tensor:
    """`ops.logsumexp` also guards against infinities, which keeps XLA from its fast kernels."""
    highest = ops.max(logits, axis=-1)
    return highest + ops.log(ops.sum(ops.exp(logits - highest[..., None]), axis=-1))


def _follow_parents(cache: Any, parents: Tensor) -> Any:
    if isinstance(cache, BeamLog):
        return cache._replace(mask=take_rows(cache.mask, parents))
    if isinstance(cache, list):  # an ensemble's may hold logs too
        return [_follow_parents(each, parents) for each in cache]
    return keras.tree.map_structure(lambda leaf: take_rows(leaf, parents), cache)
