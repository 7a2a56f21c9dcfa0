"""Reads a folder that `prepare` wrote. docs/data.md describes its files."""

import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.splits import SPLITS
from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.errors import UserError, unknown_name
from captionzoo.storage import read_versioned

FORMAT_VERSION = 2
MANIFEST = "prepared.json"
PREPARED_MARK = ".captionzoo-prepared"  # there from the start, so an unfinished folder is known as ours too
REPEATS = "repeats.jsonl"  # since version 2
PICTURES_PER_SHARD = 16_384


def is_prepared(path: str | os.PathLike) -> bool:
    """Whether `prepare` has finished this folder."""
    return (Path(path) / MANIFEST).is_file()


def shard_path(folder: Path, shard: int) -> Path:
    """The file of one shard of pixels."""
    return folder / f"pixels-{shard:05}.u8"


def mapped_shard(folder: Path, shard: int, picture_size: int) -> np.ndarray:
    """uint8 [pictures, picture_size, picture_size, 3], read from disk as it is used."""
    return np.asarray(np.memmap(shard_path(folder, shard), np.uint8, "r")).reshape(-1, picture_size, picture_size, 3)


@dataclass(frozen=True)
class Picture:
    """Where an original lay, and its SHA-256."""

    name: str
    path: Path | Packed
    digest: str


class Split:
    """One split's captions, grouped by picture.

    The picture `pictures[p]` has the captions `caption_offsets[p]` to `caption_offsets[p + 1]`, and caption `c` is
    `tokens[token_offsets[c]:token_offsets[c + 1]]`.
    """

    def __init__(self, folder: Path, name: str, left_out: frozenset[int] = frozenset()) -> None:
        self.folder = folder
        self.name = name
        self.left_out = left_out
        self.pictures = _mapped(folder / f"{name}.pictures.npy")
        self.caption_offsets = _mapped(folder / f"{name}.caption_offsets.npy")
        self.token_offsets = _mapped(folder / f"{name}.token_offsets.npy")
        self.tokens = _mapped(folder / f"{name}.tokens.npy")
        self._kept = np.isin(self.pictures, list(left_out), invert=True)
        if not self._kept.all():
            captions, lengths = np.diff(self.caption_offsets), np.diff(self.token_offsets)
            is_kept_caption = np.repeat(self._kept, captions)
            self.pictures = self.pictures[self._kept]
            self.tokens = self.tokens[np.repeat(is_kept_caption, lengths)]
            self.caption_offsets = np.cumsum([0, *captions[self._kept]])
            self.token_offsets = np.cumsum([0, *lengths[is_kept_caption]])

    def __reduce__(self) -> tuple[Any, ...]:
        return Split, (self.folder, self.name, self.left_out)

    def references(self) -> list[list[str]]:
        """Each picture's captions, in the order of the tokens."""
        with (self.folder / f"{self.name}.references.jsonl").open("rb") as lines:
            return [json.loads(line) for line in itertools.compress(lines, self._kept)]

    def scored_references(self) -> list[list[str]]:
        """With the repeats that training leaves out, since metrics count them."""
        by_picture = dict(zip(self.pictures.tolist(), self.references(), strict=True))
        for path in self.folder.glob(REPEATS):
            for repeat in map(json.loads, path.read_bytes().splitlines()):
                by_picture.get(repeat["index"], []).append(repeat["caption"])
        return list(by_picture.values())


class PreparedData:
    """A prepared folder, checked to be whole. Its splits leave out the pictures whose indices are in `left_out`."""

    def __init__(self, folder: str | os.PathLike, left_out: frozenset[int] = frozenset()) -> None:
        self.left_out = left_out
        self.folder = Path(folder).resolve()
        if not is_prepared(folder):
            raise UserError(
                f"{folder} is not a finished prepared folder. Run: captionzoo prepare SOURCE --out {folder}"
            )
        self.manifest = read_versioned(self.folder / MANIFEST, "prepared", FORMAT_VERSION)
        self.fingerprint: str = self.manifest["fingerprint"]
        self.picture_size: int = self.manifest["picture_size"]
        self.summary: dict[str, Any] = self.manifest["summary"]
        self._shards: dict[int, np.ndarray] = {}
        for name, size in self.manifest["file_sizes"].items():
            if not (self.folder / name).is_file() or (self.folder / name).stat().st_size != size:
                raise UserError(f"{self.folder / name} is missing or damaged. Run captionzoo prepare again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedData, (self.folder, self.left_out)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Built from the training split."""
        return Vocabulary.from_json(read_versioned(self.folder / "vocabulary.json", "vocabulary", FORMAT_VERSION))

    def split(self, name: str) -> Split:
        """One of train, validation and test."""
        if name not in SPLITS:
            raise unknown_name("split", name, SPLITS)
        return Split(self.folder, name, self.left_out)

    def pixels(self, picture_indices: Iterable[int]) -> np.ndarray:
        """uint8 [pictures, picture_size, picture_size, 3]"""
        shards, rows = np.divmod(np.fromiter(picture_indices, np.int64), PICTURES_PER_SHARD)
        pixels = np.empty((len(rows), self.picture_size, self.picture_size, 3), np.uint8)
        for target, shard, row in zip(pixels, shards.tolist(), rows.tolist(), strict=True):
            if shard not in self._shards:
                self._shards[shard] = mapped_shard(self.folder, shard, self.picture_size)
            target[:] = self._shards[shard][row]
        return pixels

    def pictures(self, picture_indices: Iterable[int]) -> list[Picture]:
        """The originals."""
        offsets = _mapped(self.folder / "pictures.offsets.npy")
        pictures = []
        with (self.folder / "pictures.jsonl").open("rb") as lines:
            for index in picture_indices:
                lines.seek(offsets[index])
                entry = json.loads(lines.readline())
                path = Packed(Path(entry["path"]), entry.get("part", ""), entry["name"]).source
                pictures.append(Picture(entry["name"], path, entry["digest"]))
        return pictures


def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))  # a plain view, as slicing a memmap is slow
