"""Matches a path as someone wrote it to one of many known ones, by its ending."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Generic, TypeVar
from urllib.parse import unquote

from captionzoo.data_pipeline.pictures import is_picture_name

Item = TypeVar("Item")
Parts = tuple[str, ...]


class PathIndex(Generic[Item]):
    """A known path starts with the name of the folder that it was found in, which may have been another once."""

    def __init__(self, known: Iterable[tuple[Parts, Item]]) -> None:
        self._by_stem = defaultdict[str, list[tuple[Parts, Item]]](list)
        self._namesakes: dict[str, _Namesakes[Item]] = {}
        folders = set[Parts]()
        for parts, item in known:
            self._by_stem[_stem(parts[-1])].append((parts, item))
            folders.add(parts[:-1])
        self._folder_names = {fold(name) for folder in folders for name in folder[1:]}
        self.has_one_folder = len(folders) == 1

    def find(self, written: Parts) -> list[tuple[Parts, Item]]:
        """Whatever the case, and with the suffix optional on either side. Several are rivals."""
        name = written[-1]
        if not (group := self._namesakes.get(name)):
            entries = self._by_stem.get(_stem(name), [])
            group = _Namesakes([entry for entry in entries if _closeness(entry[0][-1], name)], name, 1)
            if len(entries) > 1:
                self._namesakes[name] = group
        for folder in map(fold, reversed(written[:-1])):
            if folder not in group.by_folder:
                # london/1.jpg is not paris/1.jpg when there is a london here too.
                is_elsewhere = folder in self._folder_names and (group.depth == 1 or not group.at_top)
                return [] if is_elsewhere else group.at_top or group.closest
            group = group.by_folder[folder]
        return group.closest


class _Namesakes(Generic[Item]):
    """Paths that share their last `depth` parts. Each step is worked out once, however many rows take it."""

    def __init__(self, entries: list[tuple[Parts, Item]], name: str, depth: int) -> None:
        self.entries = entries
        self.name = name
        self.depth = depth

    @cached_property
    def by_folder(self) -> "dict[str, _Namesakes[Item]]":
        groups = defaultdict(list)
        for entry in self.entries:
            if len(entry[0]) > self.depth:
                groups[fold(entry[0][-1 - self.depth])].append(entry)
        return {folder: _Namesakes(entries, self.name, self.depth + 1) for folder, entries in groups.items()}

    @cached_property
    def closest(self) -> list[tuple[Parts, Item]]:
        return self._closest_of(self.entries)

    @cached_property
    def at_top(self) -> list[tuple[Parts, Item]]:
        """Those with no folder left that could disagree."""
        return self._closest_of([entry for entry in self.entries if len(entry[0]) <= self.depth + 1])

    def _closest_of(self, entries: list[tuple[Parts, Item]]) -> list[tuple[Parts, Item]]:
        best = max((_closeness(parts[-1], self.name) for parts, _ in entries), default=0)
        return [entry for entry in entries if _closeness(entry[0][-1], self.name) == best]


class Renames:
    """A folder can have been renamed since the rows were written, unless some row calls it by its present name."""

    def __init__(self) -> None:
        self._confirmed = set[Parts]()

    def note(self, written: Parts, known: Parts) -> Parts:
        """Gives the folder of `known` that `written` calls otherwise; () if there is none."""
        for depth in range(2, min(len(written), len(known)) + 1):
            if fold(written[-depth]) != fold(known[-depth]):
                return known[: 1 - depth]
            self._confirmed.add(known[: 1 - depth])
        return ()

    def is_contradicted(self, folder: Parts) -> bool:
        """To be asked once every row is noted."""
        return folder in self._confirmed


def readings(written: str) -> Iterator[Parts]:
    """The path as it stands, and then as an address: without escapes, or taken from a query such as ?d=a/b.jpg."""
    address, query = [*re.split(r"[?#]", written, maxsplit=1), ""][:2]
    texts = [address if "://" in written else written]
    if query and not is_picture_name(address):
        texts = [*filter(is_picture_name, (unquote(pair.partition("=")[2]) for pair in query.split("&"))), *texts]
    if "%" in written:
        texts.append(unquote(texts[-1]))
    return filter(None, map(parts_of, texts))


def parts_of(path: str) -> Parts:
    """Split at either kind of slash."""
    return tuple(part for part in re.split(r"[\\/]", path.strip('"')) if part not in ("", "."))


def fold(name: str) -> str:
    """The same for names that differ only in case or Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if is_picture_name(name) else name


def _stem(name: str) -> str:
    """Without a number's leading zeros, which spreadsheets and COCO's ids drop."""
    stem = fold(_bare(name))
    return stem.lstrip("0") if stem.isdecimal() else stem


def _closeness(known: str, written: str) -> int:
    """Of two names with one stem; 0 if they cannot be the same file."""
    if fold(known) == fold(written):
        return 3 + (known == written)
    if is_picture_name(known) and is_picture_name(written):
        return 0
    return 1 + (fold(_bare(known)) == fold(_bare(written)))
