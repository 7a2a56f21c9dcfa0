import itertools
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN
from captionzoo.decoding.constraints import IMPOSSIBLE
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.ranking import best_of_rows, in_whole_groups
from captionzoo.decoding.search import search
from captionzoo.errors import UsageError

SIZE = 7
WORDS = range(UNKNOWN + 1, SIZE)


def toy_tables(seed, inputs=1):
    """Logits by the last two tokens; the older one lives in the cache, so a wrongly reordered cache shows."""
    return np.random.default_rng(seed).normal(0, 1.5, (inputs, SIZE, SIZE, SIZE)).astype("float32")


def run(tables, seeds=None, *, xla=False, **options):
    options = SearchOptions(**{"max_length": 4} | options)
    rows = np.arange(len(tables))[:, None]

    def step(cache, tokens, position):
        return ops.take(tables.reshape(-1, SIZE), (rows * SIZE + cache) * SIZE + tokens, axis=0), tokens

    def program():
        cache = ops.full((len(tables), options.beams), START, "int32")
        return search(step, cache, options, tf.constant(seeds or [0] * len(tables)))

    found = tf.function(program, jit_compile=True, autograph=False)() if xla else program()
    return [
        [(tuple(np.trim_zeros(text, "b")), score) for text, score in zip(*beams, strict=True) if score > IMPOSSIBLE / 2]
        for beams in zip(found.tokens.numpy(), found.scores.numpy(), strict=True)
    ]


def log_probs(table):
    return table - np.log(np.exp(table).sum(-1, keepdims=True))


def exhaustive(table, min_length, length_penalty, no_repeat):
    scored = []
    for text in itertools.chain.from_iterable(itertools.product(WORDS, repeat=n) for n in range(min_length, 5)):
        runs = [text[start : start + no_repeat] for start in range(len(text) - no_repeat + 1)] if no_repeat else []
        if len(runs) == len(set(runs)):
            whole = (START, START, *text, END)
            total = sum(log_probs(table)[whole[i : i + 3]] for i in range(len(text) + 1))
            scored.append((text, total / (len(text) + 1) ** length_penalty))
    return dict(scored)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 3), st.sampled_from([0, 0.7, 1.5]), st.integers(0, 3))
def test_wide_beam_equals_exhaustive_search(seed, min_length, length_penalty, no_repeat):
    tables, rules = (
        toy_tables(seed),
        {"min_length": min_length, "length_penalty": length_penalty, "no_repeat": no_repeat},
    )
    [found] = run(tables, beams=128, **rules)
    assert dict(found) == pytest.approx(exhaustive(tables[0], **rules), abs=1e-4)
    assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)


@pytest.mark.parametrize("seed", range(6))
def test_one_beam_is_greedy(seed):
    tables, text = toy_tables(seed), [START, START]
    while len(text) < 6 and (best := max([END, *WORDS], key=tables[0, text[-2], text[-1]].__getitem__)) != END:
        text.append(best)
    assert run(tables, beams=1, min_length=0, no_repeat=0)[0][0][0] == tuple(text[2:])


@pytest.mark.parametrize("method", ["beam", "random-beam", "sample"])
def test_result_is_the_same_alone_and_compiled_in_a_batch(method):
    tables, seeds = toy_tables(1, inputs=5), [4, 3, 2, 1, 0]
    together = run(tables, seeds, method=method, max_length=8, xla=True)
    for table, seed, found in zip(tables[:2], seeds, together, strict=False):
        [alone] = run(table[None], [seed], method=method, max_length=8, xla=True)
        assert dict(alone) == pytest.approx(dict(found), abs=1e-5)


@pytest.mark.parametrize("method", ["beam", "random-beam", "sample"])
def test_a_model_that_never_ends_and_loves_special_tokens_still_gives_words(method):
    tables = toy_tables(2)
    tables[..., END], tables[..., [PAD, START, UNKNOWN]] = -60, 20
    [found] = run(tables, method=method, no_repeat=0)
    assert len(found) == 3
    assert all(len(text) == 4 and set(text) <= set(WORDS) for text, _ in found)


def test_random_beams_follow_their_seed():
    tables = np.repeat(toy_tables(3), 12, axis=0)
    found = run(tables, [0, *range(11)], method="random-beam", min_length=3)
    assert found[0] == found[1]
    assert len({beams[0][0] for beams in found}) > 1


@pytest.mark.parametrize(
    ("shaping", "shares"),
    [
        ({}, [0.6, 0.3, 0.1]),
        ({"temperature": 0.5}, [36 / 46, 9 / 46, 1 / 46]),
        ({"top_k": 2}, [2 / 3, 1 / 3, 0]),
        ({"top_p": 0.5}, [1, 0, 0]),
        ({"top_p": 0.7}, [2 / 3, 1 / 3, 0]),
    ],
)
def test_samples_follow_the_shaped_distribution(shaping, shares):
    tables = np.zeros((8, SIZE, SIZE, SIZE), "float32")
    tables[..., WORDS] = np.log([0.6, 0.3, 0.1])
    found = run(tables, list(range(8)), method="sample", beams=250, max_length=1, **shaping)
    counts = Counter(text for beams in found for text, _ in beams)
    assert [counts[word,] / 2000 for word in WORDS] == pytest.approx(shares, abs=0.035)


@pytest.mark.parametrize("wrong", [{"beams": 0}, {"top_p": 0}, {"temperature": 0}, {"min_length": 99}, {"method": "x"}])
def test_senseless_options_are_refused_by_name(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        SearchOptions(**wrong)


def test_a_large_vocabulary_gives_the_best_words_in_order():
    logits = np.random.default_rng(0).normal(size=(2, 1, 3001)).astype("float32")
    logits[..., : UNKNOWN + 1], logits[0, 0, -1] = -9, 9
    options = SearchOptions(beams=4, max_length=1)
    found = search(
        lambda cache, *_: (np.repeat(logits, 4, axis=1), cache), tf.zeros((2, 4)), options, tf.constant([0, 0])
    )
    np.testing.assert_array_equal(found.tokens[..., 0], np.argsort(-logits[:, 0])[:, :4])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 4), st.integers(9, 300), st.integers(1, 9), st.booleans())
def test_ranking_by_groups_finds_what_sorting_does(seed, rows, width, count, ties):
    rng = np.random.default_rng(seed)
    scores, head_starts = (
        np.float32(rng.normal(size=shape).round(0 if ties else 6)) for shape in [(2, rows, width), (2, rows)]
    )
    best, row, column = map(np.array, best_of_rows(in_whole_groups(tf.constant(scores)), head_starts, count))
    sums = scores + head_starts[..., None]
    np.testing.assert_array_equal(best, -np.sort(-sums.reshape(2, -1))[:, :count])
    np.testing.assert_array_equal(sums[[[0], [1]], row, column], best)
    assert all(len(set(cells)) == count for cells in row * width + column)
