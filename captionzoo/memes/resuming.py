"""Keeps a folder of numbered memes in step with a file of sentences that may have been edited since."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from captionzoo.memes.rendering import read_comment
from captionzoo.memes.sentences import Sentence

log = logging.getLogger(__name__)

_MARK = re.compile(r"captionzoo-1-([0-9a-f]{16})")


def marks(sentences: Iterable[Sentence]) -> list[str]:
    """For each sentence, the comment that tells its picture from any other's, a repeat's included."""
    seen = Counter[tuple[str, str | None]]()
    digests = []
    for text, emotion, _ in sentences:
        seen[text, emotion] += 1
        digests.append(hashlib.sha256(ascii((text, emotion, seen[text, emotion])).encode()).hexdigest()[:16])
    return [f"captionzoo-1-{digest}" for digest in digests]


def renumber(folder: Path, suffix: str, wanted: dict[Path, str]) -> None:
    """Moves each meme to the file that wants its mark. One whose sentence has gone becomes unlisted-*."""

    def unlisted(mark: str) -> Path:
        return folder / f"unlisted-{mark.rpartition('-')[2]}{suffix}"

    unmarked = 0
    for file in sorted(folder.glob(f"*{suffix}")):
        if not file.stem.isdecimal():
            continue
        mark = read_comment(file)
        if not _MARK.fullmatch(mark):
            unmarked += file in wanted
        elif wanted.get(file) != mark:
            spare = unlisted(mark)
            while spare.exists():
                spare = spare.with_stem(f"{spare.stem}-copy")
            file.rename(spare)
    for file, mark in wanted.items():
        if not file.exists() and unlisted(mark).exists():
            unlisted(mark).rename(file)
    if unmarked:
        log.warning("%d picture(s) in %s do not say which sentence they show, and keep their place.", unmarked, folder)
