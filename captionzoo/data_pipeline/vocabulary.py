"""Text to token ids and back, by words, by characters or by byte-level subwords."""

import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import regex
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from captionzoo.errors import UsageError, unknown_name

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ["<pad>", "<start>", "<end>", "<unknown>"]
KINDS = ("words", "characters", "subwords")  # "characters" are words, but for scripts that have no spaces
DEFAULT_SUBWORDS = 8000
SENTENCE_ENDS = ".!?"
UNSPACED_SHARE = 0.02  # of the texts, from which on characters are the default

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
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_UNSPACED = regex.compile(rf"{_UNSPACED_LETTER}\p{{M}}*|[\u3001-\u303f\u30fb\uff01-\uff0f\uff1a-\uff1f]")
_UNSPACED_RUN = regex.compile(rf"{_UNSPACED_LETTER}{{2}}")

# Byte-level BPE spells a printable byte as itself, and the others as U+0100 onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


def split_words(text: str) -> list[str]:
    """Lower-case words and punctuation, without quotation marks, brackets or a final full stop."""
    return _tokens(text.lower())


def split_characters(text: str) -> list[str]:
    """As `split_words`, but Chinese, Japanese, Thai and the like give a token for each character."""
    return split_words(_spaced(text))


def is_unspaced(text: str) -> bool:
    """Whether some of the text is in a script without spaces."""
    return not text.isascii() and bool(_UNSPACED_RUN.search(text))


def count_words(text: str) -> int:
    """Roughly, taking two characters of a script without spaces for a word."""
    return len(_UNSPACED_RUN.sub(" x ", text).split())


def usual_kind(texts: Iterable[str]) -> str:
    """Words, unless a fair share of the texts has no spaces between them."""
    counts = Counter(map(is_unspaced, texts))
    return "characters" if counts[True] > UNSPACED_SHARE * counts.total() else "words"


@dataclass(frozen=True)
class Vocabulary:
    """Two that give the same ids are equal, however they spell their words."""

    kind: str
    tokens: list[str] = field(repr=False)
    merges: list[list[str]] = field(default_factory=list, repr=False)
    spellings: dict[str, str] = field(default_factory=dict, repr=False, compare=False)  # of words with capitals

    @classmethod
    def build(
        cls, texts: Iterable[str], kind: str = "words", coverage: float = 0.99, max_size: int | None = None
    ) -> "Vocabulary":
        """Takes the commonest words until they cover `coverage` of the running text, or learns subwords."""
        if kind not in KINDS:
            raise unknown_name("vocabulary", kind, KINDS)
        if kind == "subwords":
            return cls._learn_subwords(texts, max_size or DEFAULT_SUBWORDS)
        counts = Counter(itertools.chain.from_iterable(map(_SPLITTERS[kind], texts)))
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

    def spelled_like(self, texts: Iterable[str]) -> "Vocabulary":
        """Each word will come back in the case that it most often has in the texts, where it opens no sentence."""
        if self.kind == "subwords":
            return self
        forms = Counter[str]()
        for text in texts:
            words = _tokens(_spaced(text) if self.kind == "characters" else text)
            forms.update(word for before, word in itertools.pairwise(words) if before not in SENTENCE_ENDS)
        usual = {form.lower(): form for form in sorted(forms, key=lambda form: (forms[form], form))}
        return replace(self, spellings={word: usual[word] for word in self.tokens if usual.get(word, word) != word})

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        """The text's ids, without those of the start and the end."""
        if self.kind == "subwords":
            return self._subword_tokenizer.encode(text).ids
        return [self._ids.get(word, UNKNOWN) for word in _SPLITTERS[self.kind](text)]

    def decode(self, ids: Iterable[int]) -> str:
        """The text up to the end's id. Words are made a sentence, with a capital and a full stop."""
        before_end = itertools.takewhile(lambda token_id: token_id != END, map(int, ids))
        text = b"".join(self._pieces[token_id] for token_id in before_end).decode(errors="ignore").strip()
        if self.kind != "words" or not text:
            return text
        return text[0].upper() + text[1:] + ("" if text[-1] in SENTENCE_ENDS else ".")

    def pieces(self) -> list[bytes]:
        """Each id's UTF-8 bytes, with any leading space; empty for the special ids."""
        return list(self._pieces)

    def grown(self, other: "Vocabulary") -> "Vocabulary":
        """Keeps every id and appends the other's new words. Subwords already spell everything."""
        if self.kind == "subwords":
            return self
        if other.kind == "subwords":
            raise UsageError("A word vocabulary cannot take on subwords. Prepare the data with --vocabulary words.")
        tokens = self.tokens + [word for word in other.tokens if word not in self._ids]
        kind = self.kind if other.kind == "words" else other.kind
        return Vocabulary(kind, tokens, spellings=self.spellings | other.spellings)

    def to_json(self) -> dict[str, Any]:
        """As it is stored."""
        spellings = {"spellings": self.spellings} if self.spellings else {}
        return {"kind": self.kind, "tokens": self.tokens, "merges": self.merges, **spellings}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Vocabulary":
        """Undoes `to_json`."""
        return cls(
            content["kind"], list(content["tokens"]), list(content["merges"]), dict(content.get("spellings", {}))
        )

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    @cached_property
    def _pieces(self) -> Sequence[bytes]:
        return [b""] * len(SPECIAL_TOKENS) + list(map(self._piece, self.tokens[len(SPECIAL_TOKENS) :]))

    def _piece(self, token: str) -> bytes:
        if self.kind == "subwords":
            return bytes(_BYTE_OF[character] for character in token)
        is_attached = _ATTACHED.match(token) or (self.kind == "characters" and _UNSPACED.match(token))
        spelling = self.spellings.get(token, "I" if token == "i" else token)
        return (spelling if is_attached else f" {spelling}").encode()

    @cached_property
    def _subword_tokenizer(self) -> Tokenizer:
        return _byte_level(models.BPE(self._ids, [(left, right) for left, right in self.merges]))


def _byte_level(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def _tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("…", "...").replace(" n't", "n't")
    words = _WORD.findall(text)
    while words[-1:] == ["."]:
        words.pop()
    return words


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


_SPLITTERS = {"words": split_words, "characters": split_characters}
