"""Pictures with a text file each: beside them (also as Instaloader saves them), or in InstaCities1M's second tree."""

import re
from collections.abc import Iterator
from pathlib import Path

from captionzoo.data_pipeline.pictures import is_picture_name, visible_files
from captionzoo.data_pipeline.readers.records import ReadOptions, Record, split_in_name
from captionzoo.data_pipeline.readers.tables import read_text
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UserError

TEXT_SUFFIXES = (".txt", ".caption")
MAX_TEXT_BYTES = 1_000_000
_NOT_A_CAPTION = re.compile(r"readme|licen[cs]e|_utc_location$")
_CAROUSEL_NUMBER = re.compile(r"(?<=_utc)_\d+$")
_INSTACITIES_TREE = re.compile(r"(?<![^/])(?:img|captions)(?=_resized_1m/)")


def read_sidecars(folder: Path, options: ReadOptions) -> Iterator[Record]:
    """A picture without a text, and a text without a picture, each give a record too, so that both are counted."""
    names = [path.relative_to(folder).as_posix() for path in visible_files(folder)]
    texts = {_stem(name): name for name in names if name.lower().endswith(TEXT_SUFFIXES)}
    top_splits = {split_in_name(name.split("/")[0]) for name in names if "/" in name} - {None}
    by_folder = "train" in top_splits and len(top_splits) > 1

    def record(image: str, text: str | None, path: Path | None) -> Record:
        split = split_in_name(image.rpartition("/")[0].split("/")[0]) if by_folder else None
        caption, problem = _caption_in(folder / text, options) if text else ("", None)
        return Record(image, caption, split, text or image, folder, path=path, problem=problem)

    unused = dict(texts)
    for name in filter(is_picture_name, names):
        keys = (_stem(f"{name}."), _stem(name), _CAROUSEL_NUMBER.sub("", _stem(name)))
        key = next((key for key in keys if key in texts), "")
        unused.pop(key, None)
        yield record(name, texts.get(key), folder / name)
    for key, text in unused.items():
        if not _NOT_A_CAPTION.search(key.rpartition("/")[2]):
            yield record(text.rpartition(".")[0], text, None)


def _stem(name: str) -> str:
    """What a picture's path and its text's path have in common."""
    return _INSTACITIES_TREE.sub("", name.rpartition(".")[0].lower())


def _caption_in(path: Path, options: ReadOptions) -> tuple[str, Problem | None]:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            return "", Problem("too_long", f"{path.name} is over {MAX_TEXT_BYTES:,} bytes.")
        return read_text(path, options.encoding).strip(), None
    except (OSError, UserError) as error:
        if getattr(error, "exit_status", 1) != 1:
            raise
        return "", Problem("broken_text", str(error))
