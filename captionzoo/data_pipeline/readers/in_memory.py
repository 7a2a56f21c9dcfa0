"""Rows that a program holds (a DataFrame, a `datasets.Dataset`, a dict or any iterable), saved as a table.

Everything else then reads them as it reads a file, and a run can be resumed on the same rows.
"""

import hashlib
import io
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import PictureError, is_picture_name, load_image
from captionzoo.data_pipeline.readers.table import HEADER_WITHIN_ROWS, Line, Objects, objects
from captionzoo.data_pipeline.splits import ALIASES
from captionzoo.errors import UsageError
from captionzoo.storage import cache_folder, explaining_full_disk

ROWS, PICTURES = "rows.jsonl", "pictures.bin"
_PICTURE = "captionzoo-picture"

Data = str | os.PathLike | Iterable[Any]


def as_source(data: Data, images: object = None) -> Path:
    """A path as it is. Rows go into the cache, named after their content. `images` is where their paths start."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    with _saved(data, from_here=not images) as (folder, digest):
        kept = folder.parent.with_name(digest)
        with suppress(OSError):  # the same rows are there already
            folder.rename(kept)
        return kept / ROWS


@contextmanager
def as_temporary_source(data: Data) -> Iterator[Path]:
    """For rows whose pictures will not be opened."""
    if isinstance(data, str | os.PathLike):
        yield Path(data)
    else:
        with _saved(data, from_here=False) as (folder, _):
            yield folder / ROWS


def is_saved(path: Path) -> bool:
    """Only a table that this user's own program gave may point at any file."""
    return path.name == ROWS and path.resolve().is_relative_to(_home().resolve())


def open_saved(path: Path) -> Objects:
    """The rows again, with each picture as its place."""

    def revived(entry: dict[str, Any]) -> Any:
        if _PICTURE not in entry:
            return entry
        return Packed(path.parent / entry[_PICTURE], entry["part"], entry["name"])

    def lines() -> Iterator[Line]:
        with path.open("rb") as stream:
            for number, text in enumerate(stream, 1):
                yield Line(number, json.loads(text, object_hook=revived))

    return objects(path, lines, (line for line, _ in zip(lines(), range(HEADER_WITHIN_ROWS), strict=False)), "row")


def _home() -> Path:
    return (cache_folder() / "rows").absolute()


@contextmanager
def _saved(data: Iterable[Any], from_here: bool) -> Iterator[tuple[Path, str]]:
    with explaining_full_disk(_home()):
        _home().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=_home()) as scratch:
            folder = Path(scratch, "rows")
            folder.mkdir()
            with (folder / ROWS).open("wb") as lines, (folder / PICTURES).open("wb") as pictures:
                saver = _Saver(pictures, from_here)
                for row in _rows(data):
                    lines.write(text := f"{json.dumps(saver.storable(row))}\n".encode())
                    saver.digest.update(text)
                if not lines.tell():
                    raise UsageError("The data holds no rows. An iterator can be read only once.")
            yield folder, saver.digest.hexdigest()[:24]


def _rows(data: Any) -> Iterator[Mapping[Any, Any]]:
    if isinstance(data, Mapping) and data and all(str(key) in ALIASES for key in data):
        yield from ({**row, "split": str(split)} for split, rows in data.items() for row in _rows(rows))
    elif isinstance(data, Mapping):
        yield from _rows(data.items())
    elif hasattr(data, "itertuples"):
        yield from (dict(zip(data.columns, row, strict=True)) for row in data.itertuples(index=False, name=None))
    elif hasattr(data, "with_format"):  # as Arrow, its pictures are not decoded
        yield from (row for batch in data.with_format("arrow").iter(HEADER_WITHIN_ROWS) for row in batch.to_pylist())
    elif not isinstance(data, Iterable):
        raise UsageError(f"The data must be a path, a table or an iterable of rows, not {type(data).__name__}.")
    else:
        for number, row in enumerate(data, 1):
            if not (isinstance(row, Mapping) or (isinstance(row, tuple | list) and len(row) == 2)):
                raise UsageError(f"Row {number} of the data is neither a dict nor a pair of picture and caption.")
            yield row if isinstance(row, Mapping) else {"image": row[0], "caption": row[1]}


class _Saver:
    def __init__(self, pictures: BinaryIO, from_here: bool) -> None:
        self.pictures = pictures
        self.from_here = from_here
        self.digest = hashlib.sha256()
        self.parts: dict[bytes, str] = {}

    def storable(self, value: Any, name: str = "") -> Any:
        if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:
            return self.storable(value["bytes"] or value["path"], value["path"] or "")
        if isinstance(value, Mapping):
            return {str(key): self.storable(child) for key, child in value.items()}
        if isinstance(value, bytes | Image.Image) or (isinstance(value, np.ndarray) and value.ndim > 1):
            return {_PICTURE: PICTURES, "part": self._part(value), "name": name}
        if isinstance(value, list | tuple | np.ndarray):
            return [self.storable(child) for child in value]
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value)
            is_file = self.from_here and is_picture_name(text) and os.path.isfile(text)  # noqa: PTH113
            return {_PICTURE: os.path.realpath(text), "part": "", "name": text} if is_file else text
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, int | float | None):
            return value
        return None if str(value) in ("<NA>", "NaT") else str(value)  # pandas's empty cells

    def _part(self, picture: bytes | Image.Image | np.ndarray) -> str:
        if not isinstance(picture, bytes):
            encoded = io.BytesIO()
            try:
                Image.fromarray(load_image(picture)).save(encoded, "PNG", compress_level=1)
            except PictureError:
                if isinstance(picture, np.ndarray) and picture.dtype != np.uint8:
                    raise
            picture = encoded.getvalue()  # empty for a broken one, whose row is then dropped and counted
        if (key := hashlib.sha256(picture).digest()) not in self.parts:
            self.parts[key] = f"bytes {self.pictures.tell()} {len(picture)}"
            self.pictures.write(picture)
            self.digest.update(key)
        return self.parts[key]
