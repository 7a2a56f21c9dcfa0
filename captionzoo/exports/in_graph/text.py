"""`split_words`, `Vocabulary.encode` and `Vocabulary.decode`, for a batch.

TensorFlow cannot compose characters (NFC), so texts and vocabulary are both decomposed, which matches the same words.
"""

import sys
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
import regex
import tensorflow as tf

from captionzoo.data_pipeline.vocabulary import END, SENTENCE_ENDS, UNKNOWN, Vocabulary
from captionzoo.errors import UserError
from captionzoo.zoo.contracts import Tensor

# Stands for an apostrophe that starts a word, since RE2 cannot look behind. No decomposed text holds it.
JOINED = "\N{GREEK QUESTION MARK}"
CUT = b"\xff"  # marks where to split. No UTF-8 holds it, and no pattern matches it
ABSENT = -1


def split_words(texts: Tensor) -> tf.RaggedTensor:
    """[texts] to [texts, words], in NFD. A stray mark, such as a virama with no letter, can split otherwise."""
    w = _characters(r"\w")
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    lowered = tf.strings.lower(tf.strings.split(texts, "\0"), "utf-8")  # which would stop at a NUL
    texts = _decomposed(tf.strings.reduce_join(lowered + "\0", axis=-1))
    rewrites = [("’", "'"), ("…", "..."), (" n't", "n't")]
    # Twice each, because a match takes up the letter that the next one would begin with.
    rewrites += 2 * [(f"([{w}])'([{w}])", rf"\1{JOINED}\2")]
    rewrites += 2 * [(f"([{w}] )'((?:s|t|m|d|re|ve|ll)(?:[^{w}]|$))", rf"\1{JOINED}\2")]
    rewrites += [(f"({_word_pattern()})|(?s:.)", "\\1\n"), (JOINED, "'"), (r"(^|\n)(\.\n+)+$", "")]
    for pattern, replacement in rewrites:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return tf.strings.split(texts)


def encode(vocabulary: Vocabulary, texts: Tensor) -> tf.RaggedTensor:
    """[texts] to int32 [texts, tokens]. `.to_tensor(shape=[None, length])` cuts them and fills with PAD."""
    if vocabulary.kind != "words":
        raise UserError("A model that reads subwords cannot be exported. Train it with a vocabulary of words.")
    known = {unicodedata.normalize("NFD", token): index for index, token in enumerate(vocabulary.tokens)}
    words = split_words(texts)
    return words.with_flat_values(look_up(words.flat_values, list(known), list(known.values()), UNKNOWN))


def decode(vocabulary: Vocabulary, tokens: Tensor) -> Tensor:
    """[texts, length] to [texts]."""
    before_end = tf.cumsum(tf.cast(tokens == END, tf.int32), axis=-1) == 0
    texts = tf.strings.reduce_join(tf.where(before_end, tf.gather(vocabulary.pieces(), tokens), b""), axis=-1)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="ignore")
    space = "[" + _characters(r"[\s\x1c-\x1f]") + "]+"
    texts = tf.strings.regex_replace(texts, f"^{space}|{space}$", "")
    if vocabulary.kind != "words":
        return texts
    texts = tf.strings.regex_replace(texts, f"([^{SENTENCE_ENDS}])$", r"\1.")
    first = tf.strings.substr(texts, 0, 1, unit="UTF8_CHAR")
    return tf.strings.upper(first, "utf-8") + tf.strings.regex_replace(texts, "^(?s:.)", "", replace_global=False)


def look_up(queries: Tensor, keys: Collection, values: Collection, default: Tensor) -> Tensor:
    """A table made of constants, which a SavedModel need not track or initialise. `keys` are distinct."""
    places = tf.unique(tf.concat([tf.constant(keys), queries], axis=0)).idx[len(keys) :]
    return tf.where(places < len(keys), tf.gather(values, tf.minimum(places, len(keys) - 1)), default)


def id_table(entries: Mapping[Any, Any], default: int) -> Callable[[Tensor], Tensor]:
    keys = list(entries) if isinstance(next(iter(entries)), str) else np.fromiter(entries, "int64")
    values = np.fromiter(entries.values(), "int64")
    return lambda asked: tf.reshape(look_up(tf.reshape(asked, [-1]), keys, values, np.int64(default)), tf.shape(asked))


def split_at_cuts(texts: Tensor) -> tf.RaggedTensor:
    """[texts] to [texts, parts], none of them empty."""
    parts = tf.strings.split(texts, CUT)
    return tf.ragged.boolean_mask(parts, parts != "")


def _word_pattern() -> str:
    """The vocabulary's own pattern, for RE2. Its last line spells out a grapheme."""
    w, space, digit = (_characters(members) for members in (r"\w", r"\s", r"\d"))
    money, start = _characters(r"\p{Sc}"), _characters(r"[\p{L}\p{N}_]")
    skipped = _characters(r"""[\s"'`“”„«»()\[\]{}\p{Cc}\p{Cf}]""")
    emoji, flag = _characters(r"\p{Extended_Pictographic}"), _characters(r"\p{Regional_Indicator}")
    extending, trailing = _characters(r"\p{GCB=Extend}"), _characters(r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]")
    return "|".join(
        [
            f"https?://[^{space}]*[{w}/]",
            f"[{money}]?[{digit}]+(?:[.,:][{digit}]+)+[{w}]*",
            f"{JOINED}[{w}]+",
            f"[#@{money}]?[{start}][{w}]*(?:-[{w}]+)*",
            r"\.\.\.",
            f"(?:[{flag}]{{2}}|[{emoji}](?:[{extending}]*\u200d[{emoji}])*|[^{skipped}])[{trailing}]*",
        ]
    )


@cache
def _characters(members: str) -> str:
    """A class of `regex`, as ranges for RE2, whose own classes are ASCII or of another Unicode version."""
    runs = regex.finditer(f"{members}+", _every_character())
    return "".join(rf"\x{{{run.start():x}}}-\x{{{run.end() - 1:x}}}" for run in runs)


@cache
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


def _decomposed(texts: Tensor) -> Tensor:
    composed = [each for each in _every_character() if not unicodedata.is_normalized("NFD", each)]
    characters = tf.strings.unicode_split(texts, "UTF-8")
    flat = characters.flat_values
    flat = look_up(flat, composed, [unicodedata.normalize("NFD", each) for each in composed], flat)
    codes = tf.strings.unicode_decode(tf.strings.reduce_join(characters.with_flat_values(flat), axis=-1), "UTF-8")

    # The marks on a letter have a fixed order.
    ranks = {ord(each): rank for each in _every_character() if (rank := unicodedata.combining(each))}
    rank = look_up(codes.flat_values, list(ranks), list(ranks.values()), 0)
    letter = tf.cumsum(tf.cast(rank == 0, tf.int64)) + codes.value_rowids()
    order = tf.argsort(letter * 256 + tf.cast(rank, tf.int64), stable=True)
    return tf.strings.unicode_encode(codes.with_flat_values(tf.gather(codes.flat_values, order)), "UTF-8")
