"""Pictures with a text file each: beside them, as Instaloader saves them too, or in a twin tree as in InstaCities1M."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from captionzoo.data_pipeline.pictures import is_picture_name, visible_files
from captionzoo.data_pipeline.readers.records import ReadOptions, Record, split_in_name
from captionzoo.data_pipeline.readers.text import read_text
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UsageError, UserError

MAX_TEXT_BYTES = 1_000_000
_NOT_A_CAPTION = re.compile(r"(?i)(^|[/_])(readme|licen[cs]e|utc_location)\.txt$")
_CAROUSEL_NUMBER = re.compile(r"(?<=_UTC)_\d+$")
_TWIN_TREE = re.compile(r"(?<![^/])(?:images?|imgs?|photos|pictures|captions?|texts?|txt)(?:_resized_1m)?/")


def relative_names(folder: Path) -> list[str]:
    depth = len(folder.parts)
    return ["/".join(path.parts[depth:]) for path in visible_files(folder)]


def is_text_name(name: str) -> bool:
    return name.lower().endswith((".txt", ".caption"))


def pair_texts(names: list[str]) -> dict[str, str | None]:
    """Each picture's text: cat.jpg.txt or cat.txt, else a text whose path differs only in case or by a twin tree."""
    texts = {name.rpartition(".")[0]: name for name in names if is_text_name(name)}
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
    pairs = pair_texts(names)
    splits = set(map(_split_of, pairs)) - {None}
    has_splits = "train" in splits and len(splits) > 1

    def record(image: str, text: str | None) -> Record:
        caption, problem = _caption_in(folder / text, options) if text else ("", None)
        path = folder / image if pairs else None  # texts alone may have their pictures under --images
        return Record(
            image, caption, _split_of(image) if has_splits else None, text or image, folder, None, path, problem
        )

    yield from (record(image, text) for image, text in pairs.items())
    taken = set(pairs.values())
    for text in names:
        if is_text_name(text) and text not in taken and not _NOT_A_CAPTION.search(text):
            yield record(text.rpartition(".")[0], text)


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
