"""Tells text files with a caption on each line from those with one caption that has line breaks."""

import itertools
import logging
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from captionzoo.data_pipeline.readers.records import ReadOptions
from captionzoo.data_pipeline.vocabulary import count_words
from captionzoo.errors import UserError

log = logging.getLogger(__name__)

MIN_WORDS = 3
MIN_SURE_LINES = 3  # two could be a title and its text
_OF_A_POST = re.compile(r"(?<!\S)[#@]\w|https?://|\n\s*\n|[\U0001f300-\U0001faff]")


def has_caption_per_line(texts: Sequence[str], source: Path, options: ReadOptions) -> bool:
    """Judged on a sample of the source's texts. Where they could be either, it stops."""
    if options.captions or not (texts := [text for text in texts if text]):
        return options.captions == "lines"
    lists = [lines for text in texts if (lines := _as_list(text))]
    if not lists:
        return False
    length, alike = Counter(map(len, lists)).most_common(1)[0]
    if length >= MIN_SURE_LINES and alike >= 0.8 * len(texts):
        if not options.quiet:
            log.info("%s: each line of a text is a caption. --captions whole reads it as one.", source.name)
        return True
    are_posts = sum(bool(_OF_A_POST.search(text)) for text in texts) >= 0.2 * len(texts)
    has_sentences = any(all(line.endswith((".", "。")) for line in lines) for lines in lists)
    if len(lists) >= 0.5 * len(texts) or (has_sentences and not are_posts):
        raise UserError(
            f'{source} has texts of several lines, such as "{lists[0][0][:60]}" and "{lists[0][1][:60]}". '
            "Pass --captions lines if each line is a caption, or --captions whole if each text is one."
        )
    return False


def captions_in(text: str, per_line: bool) -> list[str]:
    """At least one, which may be empty."""
    return (_lines(text) if per_line else []) or [text]


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line]


def _as_list(text: str) -> list[str]:
    """The lines, if each could stand alone. A wrapped paragraph goes on in lower case."""
    lines = _lines(text)
    if len(lines) < 2 or _OF_A_POST.search(text) or statistics.median(map(count_words, lines)) < MIN_WORDS:
        return []
    goes_on = [line[0].islower() and before[-1] not in ".!?" for before, line in itertools.pairwise(lines)]
    return [] if lines[0][0].isupper() and sum(goes_on) > 0.7 * len(goes_on) else lines
