"""Finds the file that a row means, and only inside the folders that the user named."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from captionzoo.data_pipeline.pictures import find_pictures
from captionzoo.data_pipeline.readers import Record, Source
from captionzoo.data_pipeline.reasons import Problem

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".avi", ".mkv")


class Found(NamedTuple):
    name: str  # relative to a named folder
    path: str
    stamp: tuple[int, int]  # size and time of last change
    other_folder: str | None = None  # the folder that the row put it in: "" if the true one, None if it gave none


class PictureFinder:
    def __init__(self, source: Source, images: Sequence[Path]) -> None:
        own = [source.folder, *(folder for folder in source.picture_folders if source.folder not in folder.parents)]
        self._shelves = [
            *(_Shelf(folder, folder if len(images) == 1 else folder.parent) for folder in images),
            *(_Shelf(folder, source.folder if folder == source.folder else folder.parent) for folder in own),
        ]
        self._allowed = {folder.resolve() for folder in (*images, source.folder, *source.picture_folders)}
        self._find_written = lru_cache(maxsize=4096)(self._find)

    def find(self, record: Record) -> Found | Problem:
        if record.path:
            return _found(record.image, record.path.resolve())
        return self._find_written(record.image, record.folder)

    def _find(self, written: str, start: Path) -> Found | Problem:
        parts = _parts(written)
        if not parts or "\0" in written:
            return Problem("missing_picture", "the row names no picture.")
        if parts[-1].lower().endswith(VIDEO_SUFFIXES):
            return Problem("video")
        for shelf in self._shelves:
            matches = shelf.exact(written, parts, start) or shelf.by_ending(parts)
            if len(matches) > 1:
                names = " and ".join(shelf.name_of(match) for match in matches[:2])
                return Problem(
                    "ambiguous_picture", f'"{written}" fits {names}. Write its folder too, or pass --images.'
                )
            if matches:
                real = matches[0].resolve()
                if self._allowed.isdisjoint(real.parents):
                    return Problem("outside_folders", f'"{written}" is a link to {real}. Pass --images {real.parent}.')
                stated = _key(parts[-2]) if len(parts) > 1 else None
                return _found(shelf.name_of(matches[0]), real, "" if stated == _key(matches[0].parent.name) else stated)
        return Problem("missing_picture", f'no picture "{written}" in {self._shelves[0].folder}. Pass --images DIR.')


class _Shelf:
    """One folder that pictures may come from."""

    def __init__(self, folder: Path, named_from: Path) -> None:
        self.folder, self._named_from = folder, named_from

    def name_of(self, path: Path) -> str:
        return "/".join(path.parts[len(self._named_from.parts) :])

    def exact(self, written: str, parts: list[str], start: Path) -> list[Path]:
        relative = written if os.path.isabs(written) else "/".join(parts)  # noqa: PTH117
        for base in (start, self.folder):
            path = Path(os.path.normpath(base / relative))
            if path.parts[: len(self.folder.parts)] == self.folder.parts and os.path.isfile(path):  # noqa: PTH113
                return [path]
        return []

    def by_ending(self, parts: list[str]) -> list[Path]:
        """The files whose paths end most like the written one, whatever the case, and with the suffix optional."""
        *folders, name = map(_key, parts)
        matches = [Path(match) for match in self._index.get(name) or self._index.get(_key(unquote(name)), [])]
        for depth, folder in enumerate(reversed(folders), 2):
            closer = [match for match in matches if len(match.parts) > depth and _key(match.parts[-depth]) == folder]
            if not closer:
                # london/1.jpg is not paris/1.jpg when there is a london here too.
                return [] if depth == 2 and f"{folder}/" in self._index else matches
            matches = closer
        return matches

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Paths by file name and by stem. A folder that holds pictures has an empty entry under `name/`."""
        index = defaultdict[str, list[str]](list)
        for path in find_pictures(self.folder):
            index[_key(path.name)].append(str(path))
            index[_key(path.stem)].append(str(path))
            if path.parent != self.folder:
                index.setdefault(f"{_key(path.parent.name)}/", [])
        return index


def _parts(written: str) -> list[str]:
    if "://" in written:
        written = re.split(r"[?#]", written)[0]
    return [part for part in re.split(r"[\\/]", written.strip('"')) if part not in {"", "."}]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _found(name: str, path: Path, other_folder: str | None = None) -> Found | Problem:
    try:
        status = path.stat()
    except OSError as error:
        return Problem("missing_picture", f"{name}: {error.strerror}.")
    return Found(name, str(path), (status.st_size, status.st_mtime_ns), other_folder)
