"""An encoder's tokenizer in TensorFlow's own ops, so that an exported model loads without tensorflow-text."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tokenizers import pre_tokenizers

from captionzoo.checkpoints.in_graph.text import look_up
from captionzoo.data_pipeline.vocabulary import SPECIAL_TOKENS, Vocabulary
from captionzoo.errors import UserError
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.zoo.contracts import Tensor

ABSENT = -1
NO_MERGE = 2**31
CHARACTERS = (*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE01F0))  # less surrogates and rare Chinese
BYTE_LEVEL_WORD = r"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^ \pL\pN]+"


def _table(entries: Mapping[Any, Any], default: int) -> Callable[[Tensor], Tensor]:
    keys = list(entries) if isinstance(next(iter(entries)), str) else np.fromiter(entries, "int64")
    values = np.fromiter(entries.values(), "int64")
    return lambda asked: tf.reshape(look_up(tf.reshape(asked, [-1]), keys, values, np.int64(default)), tf.shape(asked))


class PieceTokenizer:
    """Takes tidied texts, and returns ragged ids [texts, pieces] with the encoder's first and last token."""

    def __init__(self, encoder: TextEncoder) -> None:
        self.first, self.last = encoder.encode("")[0]
        self.room = encoder.max_tokens - 2

    def words(self, texts: Tensor) -> tf.RaggedTensor:
        raise NotImplementedError

    def pieces(self, words: Tensor) -> tf.RaggedTensor:
        raise NotImplementedError

    def __call__(self, texts: Tensor) -> tf.RaggedTensor:
        words = self.words(texts)[:, : self.room]
        ids = words.with_values(self.pieces(words.values)).merge_dims(1, 2)[:, : self.room]
        column = tf.ones([tf.size(texts), 1], "int32")
        return tf.concat([self.first * column, tf.cast(ids, "int32"), self.last * column], axis=1)


class WordPieces(PieceTokenizer):
    """BERT's. What it does before matching depends on one character at a time, so that is a table."""

    def __init__(self, encoder: TextEncoder, model: dict[str, Any]) -> None:
        super().__init__(encoder)
        tokenizer = encoder.tokenizer

        def respell(character: str) -> str:
            normalized = tokenizer.normalizer.normalize_str(encoder.spell_emoji(f"0{character}0"))
            return " ".join(word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized))[1:-1]

        self.spellings = {old: new for old in map(chr, CHARACTERS) if (new := respell(old)) != old}
        self.ids = _table(model["vocab"], ABSENT)
        self.unknown, self.joiner = model["vocab"][model["unk_token"]], model["continuing_subword_prefix"]
        self.longest_word = model["max_input_chars_per_word"]
        self.longest_piece = max(len(piece.encode()) for piece in model["vocab"])

    def words(self, texts: Tensor) -> tf.RaggedTensor:
        characters = tf.strings.unicode_split(texts, "UTF-8")
        spelled = look_up(characters.values, list(self.spellings), list(self.spellings.values()), characters.values)
        return tf.strings.split(tf.strings.reduce_join(characters.with_values(spelled), axis=1))

    def pieces(self, words: Tensor) -> tf.RaggedTensor:
        sizes = tf.range(1, self.longest_piece + 1)

        def take_longest(rest: Tensor, joiner: Tensor, ids: Tensor, failed: Tensor) -> tuple[Tensor, ...]:
            starts = self.ids(joiner + tf.strings.substr(rest[:, None], 0 * sizes[None], sizes[None]))
            left = tf.strings.length(rest)
            size = tf.reduce_max(tf.where((starts != ABSENT) & (sizes <= left[:, None]), sizes, 0), axis=1)
            taken = tf.where(size > 0, tf.gather(starts, tf.maximum(size - 1, 0), batch_dims=1), ABSENT)
            rest = tf.where(size > 0, tf.strings.substr(rest, size, left), "")
            ids = tf.concat([ids, taken[:, None]], axis=1)
            return rest, tf.constant(self.joiner), ids, failed | ((size == 0) & (left > 0))

        too_long = tf.strings.length(words, "UTF8_CHAR") > self.longest_word
        _, _, ids, failed = tf.while_loop(
            lambda rest, *_: tf.reduce_any(rest != ""),
            take_longest,
            (tf.where(too_long, "", words), tf.constant(""), tf.zeros([tf.size(words), 0], "int64"), too_long),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [], [None, None], [None]))),
        )
        ids = tf.pad(ids, [[0, 0], [1, 0]], constant_values=self.unknown)
        is_unknown = tf.range(tf.shape(ids)[1]) == 0
        return tf.ragged.boolean_mask(ids, (ids != ABSENT) & (is_unknown == failed[:, None]))


class BytePairs(PieceTokenizer):
    """RoBERTa's: in every word, the pair that was learned earliest merges, until no pair can."""

    def __init__(self, encoder: TextEncoder, model: dict[str, Any]) -> None:
        super().__init__(encoder)
        ids, alphabet = model["vocab"], pre_tokenizers.ByteLevel.alphabet()
        as_bytes = Vocabulary("subwords", SPECIAL_TOKENS + alphabet).pieces()[len(SPECIAL_TOKENS) :]
        self.byte_ids = np.array([ids[letter] for _, letter in sorted(zip(as_bytes, alphabet, strict=True))], "int64")
        self.size = len(ids)
        pairs = {ids[left] * self.size + ids[right]: ids[left + right] for left, right in model["merges"]}
        self.merged, self.ranks = _table(pairs, ABSENT), _table({pair: n for n, pair in enumerate(pairs)}, NO_MERGE)

    def words(self, texts: Tensor) -> tf.RaggedTensor:
        return tf.strings.split(tf.strings.regex_replace(texts, BYTE_LEVEL_WORD, "\\0\n"), "\n")[:, :-1]

    def pieces(self, words: Tensor) -> tf.RaggedTensor:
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
        ids, owners, _ = tf.while_loop(
            lambda ids, owners, changed: changed,
            merge,
            (tf.gather(self.byte_ids, tf.cast(byte_values, "int32")), letters.value_rowids(), tf.size(words) > 0),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None], []))),
        )
        return tf.RaggedTensor.from_value_rowids(ids, owners, tf.size(words, "int64"))


def piece_tokenizer(encoder: TextEncoder) -> PieceTokenizer:
    stored = json.loads(encoder.tokenizer.to_str())
    steps = tuple((stored[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model"))
    if steps == ("BertNormalizer", "BertPreTokenizer", "WordPiece"):
        return WordPieces(encoder, stored["model"])
    if steps == (None, "ByteLevel", "BPE") and not stored["pre_tokenizer"]["add_prefix_space"]:
        return BytePairs(encoder, stored["model"])
    raise UserError(
        f"{encoder.files.name} has a {steps[-1]} tokenizer that an exported model cannot hold. "
        "Train with a --backbone that has BERT's or RoBERTa's, or use the run through captionzoo.EmotionClassifier."
    )
