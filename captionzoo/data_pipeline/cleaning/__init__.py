"""The caption checks, cheapest first, and their settings."""

import dataclasses
import re
import unicodedata
from dataclasses import dataclass

import regex

from captionzoo.data_pipeline.cleaning.language import DETECTORS, check_language, other_language
from captionzoo.data_pipeline.cleaning.names import check_model
from captionzoo.data_pipeline.cleaning.social import STRIPPERS, strip_once
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UsageError, unknown_name

MAX_CAPTION_CHARACTERS = 10_000
REPEATS = ("pairs", "captions", "none")

_SURROGATE = re.compile("[\ud800-\udfff]")
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_][^\s\u3040-\u9fff]*")
# Terminal colour codes, controls and blank fillers. The joiners inside emoji and Persian words are not among them.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1b\x7f\u200b\u2060\u2063\u2800\u3164\ufeff]")
# What training code wraps a caption in.
_MARKERS = r"(?:\s*(?:</?(?:s|start|end|bos|sos|eos|pad)>|<\|\w+\|>|\[(?:CLS|SEP|PAD)\]|\b(?:start|end)seq\b))++"
_OPENING = re.compile(_MARKERS, re.IGNORECASE)
_CLOSING = regex.compile(rf"(?r){_MARKERS}\s*", regex.IGNORECASE)


@dataclass(frozen=True)
class Cleaning:
    """The defaults are `--clean plain`. Zero, None or an empty tuple turns a step off."""

    strip: tuple[str, ...] = ()
    min_words: int = 0
    max_words: int = 0
    language: str | None = None
    language_detector: str = "py3langid"
    names: tuple[str, ...] = ()  # spaCy entity labels
    spacy_model: str = "en_core_web_sm"
    repeats: str = "pairs"
    drop_grey: bool = False

    def __post_init__(self) -> None:
        for option, values, known in (
            ("--strip", self.strip, STRIPPERS),
            ("--language-detector", [self.language_detector], DETECTORS),
            ("--repeats", [self.repeats], REPEATS),
        ):
            for value in values:
                if value not in known:
                    raise unknown_name(option, value, known)
        if 0 < self.max_words < self.min_words:
            raise UsageError(f"--max-words {self.max_words} is below --min-words {self.min_words}.")

    @staticmethod
    def named(name: str, **changes: object) -> "Cleaning":
        """A preset, with any steps changed."""
        if name not in PRESETS:
            raise unknown_name("--clean", name, PRESETS)
        return dataclasses.replace(PRESETS[name], **changes)  # type: ignore[arg-type]

    def check_installed(self) -> None:
        """Fails, before any work starts, if a step lacks its library or model."""
        if self.names:
            check_model(self.spacy_model, self.names)
        if self.language:
            check_language(self.language, self.language_detector)

    def clean(self, caption: str) -> tuple[str, Problem | None]:
        """The steps that need only this caption and no spaCy."""
        if len(caption) > MAX_CAPTION_CHARACTERS:
            return "", Problem("too_long", f"{len(caption):,} characters; the limit is {MAX_CAPTION_CHARACTERS:,}.")
        if _SURROGATE.search(caption):
            return "", Problem("broken_text", "it holds half of a character.")
        caption = without_markers(caption)
        if not (tidied := tidy(caption)):
            return "", Problem("no_caption")
        if self.strip:
            while (tidied := tidy(strip_once(caption, self.strip))) != caption:
                caption = tidied
        return tidied, self._unfit(tidied)

    def _unfit(self, caption: str) -> Problem | None:
        words = len(_WORD.findall(caption)) if self.min_words or self.max_words else 0
        if words < self.min_words or not caption:
            return Problem("too_few_words", f"it has {words}; --min-words is {self.min_words}.")
        if 0 < self.max_words < words:
            return Problem("too_many_words", f"it has {words}; --max-words is {self.max_words}.")
        if self.language and (other := other_language(caption, self.language, self.language_detector)):
            return Problem("other_language", other)
        return None

    def clean_all(self, captions: list[str]) -> list[tuple[str, Problem | None]]:
        """`clean` for a batch."""
        return [self.clean(caption) for caption in captions]


PRESETS = {
    "plain": Cleaning(),
    "social": Cleaning(tuple(STRIPPERS), 3, 50, "en", names=("PERSON", "GPE", "LOC", "FAC", "ORG"), repeats="captions"),
}


def without_markers(caption: str) -> str:
    """Takes <start>, <end>, startseq and the like from both ends."""
    if opening := _OPENING.match(caption):
        caption = caption[opening.end() :]
    closing = _CLOSING.match(caption)  # searches from the end
    return caption[: closing.start()] if closing else caption


def tidy(caption: str) -> str:
    """Composed Unicode form, and one space for each run of white space."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub(" ", caption).split()))
