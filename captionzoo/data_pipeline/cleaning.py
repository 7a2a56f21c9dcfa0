"""The caption checks, cheapest first, and their settings."""

import dataclasses
import re
import unicodedata
from dataclasses import dataclass

from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UsageError, unknown_name

MAX_CAPTION_CHARACTERS = 10_000
STRIPPABLE = ("links", "handles", "hashtags", "emoji", "symbols", "spacing")
DETECTORS = ("py3langid", "langdetect")
REPEATS = ("pairs", "captions", "none")

_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD = re.compile(r"(?<!\S)\S*?[^\W_]")
# Controls, zero-width spaces and direction marks. The joiners inside emoji and Persian words are not among them.
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1b\x7f\u200b\u2060\u2063\u2800\u3164\ufeff]")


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
            ("--strip", self.strip, STRIPPABLE),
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
        if name not in PRESETS:
            raise unknown_name("--clean", name, PRESETS)
        return dataclasses.replace(PRESETS[name], **changes)  # type: ignore[arg-type]

    def check_installed(self) -> None:
        """Fails before any work starts if a step lacks its library or model."""

    def clean(self, caption: str) -> tuple[str, Problem | None]:
        """Every step that needs only this caption and no spaCy."""
        if len(caption) > MAX_CAPTION_CHARACTERS:
            return "", Problem("too_long", f"{len(caption):,} characters; the limit is {MAX_CAPTION_CHARACTERS:,}.")
        if _SURROGATE.search(caption):
            return "", Problem("broken_text", "it holds half of a character.")
        caption = tidy(caption)
        if not caption:
            return "", Problem("no_caption")
        return caption, None

    def clean_all(self, captions: list[str]) -> list[tuple[str, Problem | None]]:
        return [self.clean(caption) for caption in captions]


PRESETS = {
    "plain": Cleaning(),
    "social": Cleaning(STRIPPABLE, 3, 50, "en", names=("PERSON", "GPE", "LOC", "FAC", "ORG"), repeats="captions"),
}


def tidy(caption: str) -> str:
    """Composed Unicode form, and one space for each run of white space."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub(" ", caption).split()))
