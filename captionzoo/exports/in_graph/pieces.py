"""An encoder's tokenizer in TensorFlow's own ops, so that an exported model loads without tensorflow-text."""

import json
from typing import Any

import tensorflow as tf

from captionzoo.errors import UserError
from captionzoo.exports.in_graph.byte_pairs import BytePairs, byte_level_words
from captionzoo.exports.in_graph.text import ABSENT, id_table, look_up
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.zoo.contracts import Tensor

CHARACTERS = (*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE01F0))  # less surrogates and rare Chinese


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
        self.ids = id_table(model["vocab"], ABSENT)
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


class RobertaPieces(PieceTokenizer):
    def __init__(self, encoder: TextEncoder, model: dict[str, Any]) -> None:
        super().__init__(encoder)
        self.byte_pairs = BytePairs(model)

    def words(self, texts: Tensor) -> tf.RaggedTensor:
        return byte_level_words(texts)

    def pieces(self, words: Tensor) -> tf.RaggedTensor:
        return self.byte_pairs(words)


def piece_tokenizer(encoder: TextEncoder) -> PieceTokenizer:
    stored = json.loads(encoder.tokenizer.to_str())
    steps = tuple((stored[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model"))
    if steps == ("BertNormalizer", "BertPreTokenizer", "WordPiece"):
        return WordPieces(encoder, stored["model"])
    if steps == (None, "ByteLevel", "BPE") and not stored["pre_tokenizer"]["add_prefix_space"]:
        return RobertaPieces(encoder, stored["model"])
    raise UserError(
        f"{encoder.files.name} has a {steps[-1]} tokenizer that an exported model cannot hold. "
        "Train with a --backbone that has BERT's or RoBERTa's, or use the run through captionzoo.EmotionClassifier."
    )
