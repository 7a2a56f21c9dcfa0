"""Pictures with a text file each: beside them, as Instaloader saves them too, or in a twin tree as in InstaCities1M."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from captionzoo.data_pipeline.pictures import is_picture_name, visible_files
from captionzoo.data_pipeline.readers.caption_lines import captions_in, has_caption_per_line
from captionzoo.data_pipeline.readers.records import CAPTION_SUFFIXES, ReadOptions, Record
from captionzoo.data_pipeline.readers.text import MAX_TEXT_BYTES, read_text
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.data_pipeline.splits import split_in_name
from captionzoo.errors import UsageError, UserError

log = logging.getLogger(__name__)

SAMPLED_TEXTS = 300
_POST = re.compile(r"_UTC\.txt$|captions_resized_1M/")  # by Instaloader, or of InstaCities1M
_NOT_A_CAPTION = re.compile(r"(?i)(^|[/_])(readme|licen[cs]e|utc_location)\.txt$")
_CAROUSEL_NUMBER = re.compile(r"(?<=_UTC)_\d+$")
_TWIN_TREE = re.compile(r"(?<![^/])(?:images?|imgs?|photos|pictures|captions?|texts?|txt)(?:_resized_1m)?/")


def relative_names(folder: Path) -> list[str]:
    """Every visible file under the folder."""
    depth = len(folder.parts)
    return ["/".join(path.parts[depth:]) for path in visible_files(folder)]


def is_text_name(name: str) -> bool:
    """Whether the file could be a picture's text."""
    return name.lower().endswith(CAPTION_SUFFIXES)


def pair_texts(names: list[str], preferred: str = CAPTION_SUFFIXES[0]) -> dict[str, str | None]:
    """Each picture's text: cat.jpg.txt or cat.txt, else a text whose path differs only in case or by a twin tree."""
    by_preference = sorted(filter(is_text_name, names), key=lambda name: name.lower().endswith(preferred))
    texts = {name.rpartition(".")[0]: name for name in by_preference}
    pairs: dict[str, str | None] = {}
    for name in filter(is_picture_name, names):
        stem = name.rpartition(".")[0]
        pairs[name] = texts.get(name) or texts.get(stem) or texts.get(_CAROUSEL_NUMBER.sub("", stem))
    taken = set(pairs.values())
    loose = {_loosely(stem): text for stem, text in texts.items() if text not in taken}
    return {name: text or loose.get(_loosely(name.rpartition(".")[0])) for name, text in pairs.items()}


def read_sidecars(folder: Path, options: ReadOptions) -> Iterator[Record]:
    """A picture without a text, and a text without a picture, each give a record too, so that both are counted."""
    names = relative_names(folder)
    pairs = pair_texts(names, options.caption_suffix)
    splits = set(map(_split_of, pairs)) - {None}
    has_splits = "train" in splits and len(splits) > 1
    texts = [name for name in names if is_text_name(name) and not _NOT_A_CAPTION.search(name)]
    preferred = {name.rpartition(".")[0] for name in texts if name.lower().endswith(options.caption_suffix)}
    other = next(suffix for suffix in CAPTION_SUFFIXES if suffix != options.caption_suffix)
    passed_over = {name for name in texts if name.lower().endswith(other) and name.rpartition(".")[0] in preferred}
    if passed_over and not options.quiet:
        message = "%s: reading %s files, not the %s beside them. --caption-suffix %s reads those."
        log.info(message, folder.name, options.caption_suffix, other, other)
    taken = set(pairs.values()) | passed_over
    entries = [*pairs.items(), *((text.rpartition(".")[0], text) for text in texts if text not in taken)]

    sample = [text for _, text in entries if text and not _POST.search(text)]
    sampled = {text: _caption_in(folder / text, options) for text in sample[:: len(sample) // SAMPLED_TEXTS + 1]}
    per_line = has_caption_per_line([content for content, _ in sampled.values()], folder, options)
    for image, text in entries:
        content, problem = (sampled.get(text) or _caption_in(folder / text, options)) if text else ("", None)
        path = folder / image if pairs else None  # texts alone may have their pictures under --images
        split = _split_of(image) if has_splits else None
        for caption in captions_in(content, per_line):
            yield Record(image, caption, split, text or image, folder, None, path, problem)


def _split_of(name: str) -> str | None:
    return split_in_name(name.rpartition("/")[0])


def _loosely(stem: str) -> str:
    return _TWIN_TREE.sub("", unicodedata.normalize("NFC", stem).lower())


def _caption_in(path: Path, options: ReadOptions) -> tuple[str, Problem | None]:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            return "", Problem("too_long", f"{path.name} is over {MAX_TEXT_BYTES:,} bytes.")
        return read_text(path, options.encoding).strip(), None
    except UsageError:
        raise
    except (OSError, UserError) as error:
        return "", Problem("broken_text", str(error))
