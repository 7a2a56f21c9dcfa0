"""Recognises news that must get no joke and no cheer. It reads English, and needs no model."""

from functools import cache
from pathlib import Path

import regex

KINDS = ("a death", "a serious illness", "violence", "a recall", "an emergency", "an apology")


def grave_news(text: str) -> str | None:
    """The first of KINDS that the text tells of, if any."""
    literal = _pattern("figures of speech").sub("…", " ".join(text.split()))
    return next((kind for kind in KINDS if _pattern(kind).search(literal)), None)


@cache
def _pattern(section: str) -> regex.Pattern:
    listed = regex.sub(r"(?m)^#.*", "", Path(__file__).with_suffix(".txt").read_text("utf-8"))
    sections = {
        name: "|".join(body.splitlines()) for name, body in regex.findall(r"(?m)^\[(.+)\]\n((?:.+\n)+)", listed)
    }
    phrases = regex.sub(r"<\w+>", lambda name: f"(?:{sections[name[0]]})", sections[section])
    return regex.compile(rf"\b(?:{phrases})\b", regex.IGNORECASE)
