"""Finds the file that a row means, and only inside the folders that the user named."""

import filecmp
import os
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import find_pictures
from captionzoo.data_pipeline.readers.paths import Parts, PathIndex, Renames, fold, readings
from captionzoo.data_pipeline.readers.records import Record
from captionzoo.data_pipeline.reasons import Problem

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".avi", ".mkv")
_FROM_ELSEWHERE = re.compile(r'"?([\\/~]|[A-Za-z]:|\w+://|\.\.)')  # not from the table's own folder
_UPLOADED = re.compile(r"([0-9a-f]{8})-(.+)")  # Label Studio's name for a file under upload/


class Found(NamedTuple):
    """A row's picture."""

    name: str  # relative to a named folder
    path: str
    stamp: tuple[int, int]  # size and time of last change
    part: str = ""  # of a packed picture
    other_folder: str | None = None  # the folder that the row put it in: "" if the true one, None if it gave none
    renamed: Parts = ()  # the folder that the row calls by another name


class PictureFinder:
    """Looks in each of `images`, in the source's `folder`, and in those `beside` it that its layout names."""

    def __init__(self, folder: Path, images: Sequence[Path] = (), beside: Sequence[Path] = ()) -> None:
        own = dict.fromkeys([folder, *(each for each in beside if folder not in each.parents)])
        self._shelves = [
            *(_Shelf(each, each if len(images) == 1 else each.parent) for each in images),
            *(_Shelf(each, each if each == folder else each.parent) for each in own),
        ]
        self._allowed = {each.resolve() for each in (*images, folder, *beside)}
        self._images = images  # these may hold resized copies of what the paths lead to
        self._renames = Renames()
        self._unmoved = set[Parts]()  # shelves on which a row found its picture as written
        self.find_written = lru_cache(maxsize=4096)(self._find)

    def find(self, record: Record) -> Found | Problem:
        """A first answer, for `settled` to confirm."""
        if isinstance(record.path, Packed):
            return _found(record.image, record.path.file, record.path.part)
        if record.path:
            return _found(record.image, record.path.resolve())
        return self.find_written(record.image, record.folder)

    def settled(self, written: str, found: Found | Problem) -> Found | Problem:
        """Once every row has been looked for, a match stands unless the other rows speak against it."""
        if isinstance(found, Problem):
            return found
        if self._renames.is_contradicted(found.renamed) or (found.other_folder and found.renamed in self._unmoved):
            return _namesake(written, found.name)
        return found

    def _find(self, written: str, start: Path) -> Found | Problem:
        spellings = list(readings(written))
        if not spellings or any("\0" in part for parts in spellings for part in parts):
            return Problem("missing_picture", "the row names no picture.")
        if spellings[0][-1].lower().endswith(VIDEO_SUFFIXES):
            return Problem("video")
        problem = None
        for shelf in self._shelves:
            for parts in spellings:
                if matches := shelf.exact(written, parts, start):
                    parts = matches[0][-max(2, len(parts)) :]
                    self._unmoved.add(matches[0][:1])
                elif not (matches := shelf.by_ending(parts)):
                    continue
                if isinstance(found := self._checked(written, parts, start, shelf, matches), Found):
                    return found
                if found.reason != "missing_picture":
                    return found
                problem = problem or found
        folder = self._shelves[0].folder
        return problem or Problem("missing_picture", f'no picture "{written}" in {folder}. Pass --images DIR.')

    def _checked(
        self, written: str, parts: Parts, start: Path, shelf: "_Shelf", matches: list[Parts]
    ) -> Found | Problem:
        known, name = matches[0], shelf.name_of(matches[0])
        if len(matches) > 1:
            rivals = f"{name} and {shelf.name_of(matches[1])}"
            return Problem("ambiguous_picture", f'"{written}" fits {rivals}. Write its folder too, or pass --images.')
        real = shelf.folder.joinpath(*known[1:]).resolve()
        if self._allowed.isdisjoint(real.parents):
            return Problem("outside_folders", f'"{written}" is a link to {real}. Pass --images {real.parent}.')
        if shelf.folder not in self._images and (other := _other_file_at(written, start, real)):
            return Problem("missing_picture", f'"{written}" is not the {name} here. Pass --images {other.parent}.')
        renamed = self._renames.note(parts, known)
        # Below the named folder, only another machine's path to the one folder of pictures may call it otherwise.
        is_doubtful = len(renamed) > 1 and "://" not in written
        if is_doubtful and not (_FROM_ELSEWHERE.match(written) and shelf.index.has_one_folder):
            return _namesake(written, name)
        stated = None if len(parts) == 1 else "" if fold(parts[-2]) == fold(known[-2]) else fold(parts[-2])
        if uploaded := _upload(parts):
            stated = uploaded[1] if known[-1] != parts[-1] else stated
        return _found(name, real, "", stated, renamed)


class _Shelf:
    """One folder that pictures may come from. Its paths start with its own name."""

    def __init__(self, folder: Path, named_from: Path) -> None:
        self.folder = folder
        self._name_starts = int(named_from == folder)

    def name_of(self, known: Parts) -> str:
        return "/".join(known[self._name_starts :])

    def exact(self, written: str, parts: Parts, start: Path) -> list[Parts]:
        relative = written if os.path.isabs(written) else "/".join(parts)  # noqa: PTH117
        for base in (start, self.folder):
            path = Path(os.path.normpath(base / relative))
            if path.parts[: len(self.folder.parts)] == self.folder.parts and os.path.isfile(path):  # noqa: PTH113
                return [self._known(path)]
        return []

    def by_ending(self, parts: Parts) -> list[Parts]:
        matches = self.index.find(parts)
        if not matches and (uploaded := _upload(parts)):
            matches = self._by_uploaded_name.find((uploaded[2],))
        return [known for _, known in matches[:2]]

    @cached_property
    def index(self) -> PathIndex[Parts]:
        return PathIndex((known, known) for known in self._pictures)

    @cached_property
    def _by_uploaded_name(self) -> PathIndex[Parts]:
        return PathIndex(((re.sub(r"[^-\w.]", "", known[-1].replace(" ", "_")),), known) for known in self._pictures)

    @cached_property
    def _pictures(self) -> list[Parts]:
        return list(map(self._known, find_pictures(self.folder)))

    def _known(self, path: Path) -> Parts:
        return path.parts[len(self.folder.parts) - 1 :]


def _upload(parts: Parts) -> re.Match[str] | None:
    return _UPLOADED.fullmatch(parts[-1]) if "upload" in parts[:-1] else None


def _other_file_at(written: str, start: Path, match: Path) -> Path | None:
    """The file that the path leads to, unless the match is that file or a copy. No other machine is asked."""
    if not _FROM_ELSEWHERE.match(written) or re.match(r"[\\/]{2}|\w+://", written):
        return None
    path = os.path.normpath(start / written.replace("\\", "/"))
    try:
        is_other = os.path.isfile(path) and not filecmp.cmp(path, match)  # noqa: PTH113
    except OSError:
        is_other = True
    return Path(path) if is_other else None


def _namesake(written: str, name: str) -> Problem:
    mend = "If it is the same picture, correct the path or pass its folder as --images."
    return Problem("missing_picture", f'no picture "{written}"; {name} is in another folder. {mend}')


def _found(
    name: str, path: Path, part: str = "", other_folder: str | None = None, renamed: Parts = ()
) -> Found | Problem:
    try:
        status = path.stat()
    except OSError as error:
        return Problem("missing_picture", f"{name}: {error.strerror}.")
    return Found(name, str(path), (status.st_size, status.st_mtime_ns), part, other_folder, renamed)
