"""Text to token ids and back, by words or by byte-level subwords."""

import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import regex
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from captionzoo.errors import UsageError, unknown_name

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ["<pad>", "<start>", "<end>", "<unknown>"]
KINDS = ("words", "subwords")
DEFAULT_SUBWORDS = 8000
SENTENCE_ENDS = ".!?"

_WORD = regex.compile(
    r"""
    https?://\S*[\w/]
    | \p{Sc}?\d+(?:[.,:]\d+)+\w*                    # 3.50, 10:30am
    | (?<=\w\ ?)'(?:s|t|m|d|re|ve|ll)\b | (?<=\w)'\w+  # dog's, dog 's, o'clock
    | [\#@\p{Sc}]?[\p{L}\p{N}_]\w*(?:-\w+)*
    | \.\.\.
    | (?![\s"'`“”„«»()\[\]{}\p{Cc}\p{Cf}])\X         # other punctuation, and whole emoji
    """,
    regex.VERBOSE,
)
_ATTACHED = regex.compile(r"['.,;:!?%]")

# Byte-level BPE spells a printable byte as itself, and the others as U+0100 onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


def split_words(text: str) -> list[str]:
    """Lower-case words and punctuation, without quotation marks, brackets or a final full stop."""
    text = unicodedata.normalize("NFC", text.lower()).replace("’", "'").replace("…", "...").replace(" n't", "n't")
    words = _WORD.findall(text)
    while words[-1:] == ["."]:
        words.pop()
    return words


@dataclass(frozen=True)
class Vocabulary:
    kind: str
    tokens: list[str] = field(repr=False)
    merges: list[list[str]] = field(default_factory=list, repr=False)

    @classmethod
    def build(
        cls, texts: Iterable[str], kind: str = "words", coverage: float = 0.99, max_size: int | None = None
    ) -> "Vocabulary":
        """Takes the commonest words until they cover `coverage` of the running text, or learns subwords."""
        if kind not in KINDS:
            raise unknown_name("vocabulary", kind, KINDS)
        if kind == "subwords":
            return cls._learn_subwords(texts, max_size or DEFAULT_SUBWORDS)
        counts = Counter(itertools.chain.from_iterable(map(split_words, texts)))
        wanted, covered, tokens = coverage * counts.total(), 0, list(SPECIAL_TOKENS)
        for word in sorted(counts, key=lambda word: (-counts[word], word)):
            if covered >= wanted or (max_size and len(tokens) >= max_size):
                break
            tokens.append(word)
            covered += counts[word]
        return cls(kind, tokens)

    @classmethod
    def _learn_subwords(cls, texts: Iterable[str], size: int) -> "Vocabulary":
        tokenizer = _byte_level(models.BPE())
        trainer = trainers.BpeTrainer(
            vocab_size=size - len(SPECIAL_TOKENS), min_frequency=2, initial_alphabet=list(_BYTE_OF), show_progress=False
        )
        tokenizer.train_from_iterator(texts, trainer)
        model = json.loads(tokenizer.to_str())["model"]
        return cls("subwords", SPECIAL_TOKENS + sorted(model["vocab"], key=model["vocab"].get), model["merges"])

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        if self.kind == "subwords":
            return self._subword_tokenizer.encode(text).ids
        return [self._ids.get(word, UNKNOWN) for word in split_words(text)]

    def decode(self, ids: Iterable[int]) -> str:
        before_end = itertools.takewhile(lambda token_id: token_id != END, map(int, ids))
        text = b"".join(self._pieces[token_id] for token_id in before_end).decode(errors="ignore").strip()
        if self.kind == "subwords" or not text:
            return text
        return text[0].upper() + text[1:] + ("" if text[-1] in SENTENCE_ENDS else ".")

    def pieces(self) -> list[bytes]:
        """Each id's UTF-8 bytes, with any leading space; empty for the special ids."""
        return list(self._pieces)

    def grown(self, other: "Vocabulary") -> "Vocabulary":
        """Keeps every id and appends the other's new words. Subwords already spell everything."""
        if self.kind == "subwords":
            return self
        if other.kind != self.kind:
            raise UsageError("A word vocabulary cannot take on subwords. Prepare the data with --vocabulary words.")
        return Vocabulary(self.kind, self.tokens + [word for word in other.tokens if word not in self._ids])

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "tokens": self.tokens, "merges": self.merges}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Vocabulary":
        return cls(content["kind"], list(content["tokens"]), list(content["merges"]))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    @cached_property
    def _pieces(self) -> Sequence[bytes]:
        spell = _subword_bytes if self.kind == "subwords" else _word_bytes
        return [b""] * len(SPECIAL_TOKENS) + [spell(token) for token in self.tokens[len(SPECIAL_TOKENS) :]]

    @cached_property
    def _subword_tokenizer(self) -> Tokenizer:
        return _byte_level(models.BPE(self._ids, [(left, right) for left, right in self.merges]))


def _byte_level(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def _subword_bytes(token: str) -> bytes:
    return bytes(_BYTE_OF[character] for character in token)


def _word_bytes(word: str) -> bytes:
    return (word if _ATTACHED.match(word) else " I" if word == "i" else f" {word}").encode()
