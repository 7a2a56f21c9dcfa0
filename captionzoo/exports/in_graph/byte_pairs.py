"""Byte-level BPE, as RoBERTa and SmolLM2 have it, in TensorFlow's own ops."""

from typing import Any

import numpy as np
import tensorflow as tf
from tokenizers import pre_tokenizers

from captionzoo.data_pipeline.vocabulary import SPECIAL_TOKENS, Vocabulary
from captionzoo.exports.in_graph.text import ABSENT, CUT, id_table, split_at_cuts
from captionzoo.zoo.contracts import Tensor

NO_MERGE = 2**31
SPACE = r"\s\v\x{85}\pZ"
WORD = rf"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^{SPACE}\pL\pN]+|[{SPACE}]+"


def byte_level_words(texts: Tensor, lone_digits: bool = False) -> tf.RaggedTensor:
    """[texts] to [texts, words]."""
    if lone_digits:
        texts = tf.strings.regex_replace(texts, r"\pN", CUT + rb"\0" + CUT)
    # The last space before a word is parted from the others, in a step of its own since RE2 cannot look ahead.
    texts = tf.strings.regex_replace(texts, f"[{SPACE}][^{SPACE}]", CUT + rb"\0")
    return split_at_cuts(tf.strings.regex_replace(texts, WORD, rb"\0" + CUT))


def as_bytes(pieces: list[str]) -> list[bytes]:
    """A vocabulary writes each byte as a printable letter."""
    return Vocabulary("subwords", SPECIAL_TOKENS + pieces).pieces()[len(SPECIAL_TOKENS) :]


class BytePairs:
    """In every word, the pair that was learned earliest merges, until no pair can. A byte with no id is left out."""

    def __init__(self, model: dict[str, Any]) -> None:
        ids, alphabet = model["vocab"], pre_tokenizers.ByteLevel.alphabet()
        in_order = sorted(zip(as_bytes(alphabet), alphabet, strict=True))
        self.byte_ids = np.array([ids.get(letter, ABSENT) for _, letter in in_order], "int64")
        self.size = len(ids)
        pairs = {ids[left] * self.size + ids[right]: ids[left + right] for left, right in model["merges"]}
        self.merged = id_table(pairs, ABSENT)
        self.ranks = id_table({pair: rank for rank, pair in enumerate(pairs)}, NO_MERGE)

    def __call__(self, words: Tensor) -> tf.RaggedTensor:
        """[words] to int64 [words, pieces]."""

        def merge(ids: Tensor, owners: Tensor, _: Tensor) -> tuple[Tensor, ...]:
            # ids and owners (the word of each): [pieces of all words]
            pairs, places = ids * self.size + tf.roll(ids, -1, 0), tf.range(tf.size(ids, "int64"))
            joined = tf.pad(owners, [[0, 1]], constant_values=ABSENT)[1:] == owners
            ranks = tf.where(joined, self.ranks(pairs), NO_MERGE)
            turns = ranks * tf.size(ids, "int64") + places
            merging = (ranks < NO_MERGE) & (turns == tf.gather(tf.math.segment_min(turns, owners), owners))
            kept = ~tf.roll(merging, 1, 0)
            return tf.where(merging, self.merged(pairs), ids)[kept], owners[kept], tf.reduce_any(merging)

        letters = tf.strings.bytes_split(words)
        byte_values = tf.reshape(tf.io.decode_raw(letters.values, "uint8"), [-1])
        ids = tf.gather(self.byte_ids, tf.cast(byte_values, "int32"))
        known = ids != ABSENT
        ids, owners, _ = tf.while_loop(
            lambda ids, owners, changed: changed,
            merge,
            (ids[known], letters.value_rowids()[known], tf.reduce_any(known)),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None], []))),
        )
        return tf.RaggedTensor.from_value_rowids(ids, owners, tf.size(words, "int64"))
