"""A writer's `Subwords.prompt` and `Subwords.decode` in TensorFlow's own ops, for one text at a time."""

import json
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from captionzoo.errors import UserError
from captionzoo.exports.in_graph.byte_pairs import BytePairs, as_bytes, byte_level_words
from captionzoo.exports.in_graph.text import CUT, id_table, look_up, split_at_cuts
from captionzoo.pretrained.subwords import CODE_POINT, SHIFT, SPELLED, ChatSubwords, Subwords, T5Subwords, named_symbols
from captionzoo.zoo.contracts import Tensor

WORD_START = "▁"
LINE_BREAKS = r"[\n\v\f\r\x1c-\x1e\x{85}\x{2028}\x{2029}]+"  # those of str.splitlines
HEX_DIGITS = list("0123456789abcdef")
HEX_PLACES = 16 ** np.arange(5, -1, -1, dtype="int32")


class ChatTokenizer:
    """SmolLM2's."""

    def __init__(self, subwords: Subwords, model: dict[str, Any], lone_digits: bool) -> None:
        self.byte_pairs, self.lone_digits = BytePairs(model), lone_digits
        self.pieces = [b""] * SHIFT + as_bytes(sorted(model["vocab"], key=model["vocab"].get))
        self.role = "user\n"
        empty = subwords.prompt([{"role": "user", "content": ""}])
        self.before, self.after = empty[:1], empty[1 + len(subwords.encode(self.role)) :]

    def prompt(self, text: Tensor) -> Tensor:
        ids = self.byte_pairs(byte_level_words(self.role + text[None], self.lone_digits).values).values
        return tf.concat([self.before, tf.cast(ids, "int32") + SHIFT, self.after], axis=0)

    def decode(self, tokens: Tensor) -> Tensor:
        return tf.strings.unicode_transcode(tf.strings.reduce_join(tf.gather(self.pieces, tokens)), "UTF-8", "UTF-8")


class T5Tokenizer:
    """Flan-T5's. Whatever its normalizer would change has been spelled out by then, so the graph needs none."""

    def __init__(self, subwords: T5Subwords, model: dict[str, Any]) -> None:
        pieces, scores = zip(*model["vocab"], strict=True)
        self.pieces, self.closer = [""] * SHIFT + list(pieces), subwords.named(subwords.closer)
        self.scores = np.array([*scores, -np.inf])
        self.ids = id_table({piece: n for n, piece in enumerate(pieces) if WORD_START not in piece[1:]}, len(pieces))
        self.longest = max(map(len, pieces))
        self.spellings = {symbol: name.replace(" ", WORD_START) for name, symbol in named_symbols().items()}
        self.spellings |= {piece: piece for piece in pieces if len(piece) == 1 and subwords.survives(piece)}

    def prompt(self, text: Tensor) -> Tensor:
        text = tf.strings.regex_replace(text, f"^{LINE_BREAKS}|{LINE_BREAKS}$", "")
        spelled = self._spell(tf.strings.regex_replace(text, LINE_BREAKS, " | "))
        ids = tf.cond(spelled == "", lambda: tf.zeros([0], "int32"), lambda: self._likeliest(WORD_START + spelled))
        return tf.concat([ids + SHIFT, [self.closer]], axis=0)

    def decode(self, tokens: Tensor) -> Tensor:
        text = tf.strings.regex_replace(tf.strings.reduce_join(tf.gather(self.pieces, tokens)), f"^{WORD_START}", "")
        _, meanings = _read_spellings(tf.strings.regex_replace(text, WORD_START, " "))
        return tf.strings.reduce_join(meanings)

    def _spell(self, text: Tensor) -> Tensor:
        parts, meanings = _read_spellings(text)
        text = tf.strings.reduce_join(
            tf.where(parts == meanings, parts, tf.strings.regex_replace(parts, r"\[", "[u5b]"))
        )
        characters, codes = tf.strings.unicode_split(text, "UTF-8"), tf.strings.unicode_decode(text, "UTF-8")
        digits = tf.strings.reduce_join(tf.gather(HEX_DIGITS, codes[:, None] // HEX_PLACES % 16), axis=1)
        numbered = "[u" + tf.strings.regex_replace(digits, "^0{1,4}", "") + "]"
        spelled = look_up(characters, list(self.spellings), list(self.spellings.values()), numbered)
        spaces, places = characters == " ", tf.range(tf.size(characters))
        kept = spaces & ~tf.roll(spaces, 1, 0) & (places > 0) & (places < tf.size(characters) - 1)
        return tf.strings.reduce_join(tf.where(kept, WORD_START, spelled))

    def _likeliest(self, text: Tensor) -> Tensor:
        """The unigram model's best pieces, by Viterbi's algorithm. Of two that tie, the longer ends the text."""
        characters = tf.strings.unicode_split(text, "UTF-8")
        padded = tf.concat([tf.fill([self.longest - 1], CUT), characters], axis=0)
        endings = [characters]
        for start in reversed(range(self.longest - 1)):
            endings.insert(0, padded[start : start + tf.size(characters)] + endings[0])
        ids = tf.cast(self.ids(tf.stack(endings, axis=1)), "int32")  # [characters, the pieces that end there]

        def advance(state: tuple[Tensor, Tensor], ending: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            (best, _), (scores, ends_word) = state, ending  # best: the totals up to where each of those pieces starts
            totals = best + scores
            # Each word's total starts at 0, so that it rounds as the library's does.
            newest = tf.where(ends_word, np.float64(0), tf.reduce_max(totals))
            return tf.concat([best[1:], [newest]], axis=0), tf.argmax(totals, output_type="int32")

        steps = (tf.gather(self.scores, ids), tf.roll(characters == WORD_START, -1, 0))
        _, chosen = tf.scan(advance, steps, (tf.zeros([self.longest], "float64"), tf.constant(0)))
        # From the end, count down the characters that are left of each piece. It ends where the count starts anew.
        left = tf.scan(lambda left, size: tf.where(left > 0, left, size) - 1, self.longest - chosen, 0, reverse=True)
        return tf.gather(ids, chosen, batch_dims=1)[tf.roll(left, -1, 0) == 0]


def _read_spellings(text: Tensor) -> tuple[Tensor, Tensor]:
    """A text's parts, and what each stands for: a spelling for its character, and the others for themselves."""
    parts = split_at_cuts(tf.strings.regex_replace(text[None], SPELLED.pattern, CUT + rb"\0" + CUT)).values
    numbered = tf.strings.regex_full_match(parts, CODE_POINT)
    digits = "000000" + tf.where(numbered, tf.strings.regex_replace(parts, CODE_POINT, r"\1"), "")
    values = look_up(tf.strings.bytes_split(tf.strings.substr(digits, -6, 6)).values, HEX_DIGITS, list(range(16)), 0)
    codes = tf.reduce_sum(tf.reshape(values, [-1, 6]) * HEX_PLACES, axis=1)
    is_character = numbered & (codes <= sys.maxunicode) & ((codes < 0xD800) | (codes > 0xDFFF))
    named = look_up(parts, list(named_symbols()), list(named_symbols().values()), parts)
    return parts, tf.where(is_character, tf.strings.unicode_encode(codes[:, None], "UTF-8"), named)


def subword_tokenizer(subwords: Subwords) -> ChatTokenizer | T5Tokenizer:
    stored = json.loads(subwords.tokenizer.to_str())
    model, splitting = stored["model"], stored["pre_tokenizer"] or {}
    splits = {step.get("type"): step for step in splitting.get("pretokenizers", [splitting])}
    if isinstance(subwords, T5Subwords) and model["type"] == "Unigram" and "Metaspace" in splits:
        return T5Tokenizer(subwords, model)
    if isinstance(subwords, ChatSubwords) and model["type"] == "BPE" and not stored["normalizer"]:
        byte_level, digits = splits.pop("ByteLevel", {}), splits.pop("Digits", None)
        plain = byte_level.get("use_regex") and not byte_level["add_prefix_space"] and not splits
        if plain and (digits is None or digits["individual_digits"]):
            return ChatTokenizer(subwords, model, lone_digits=digits is not None)
    raise UserError(
        f"{subwords.name} has a tokenizer that an exported model cannot hold. "
        "Train with a --backbone that has SmolLM2's or Flan-T5's, or use the run through captionzoo.PostMaker."
    )
