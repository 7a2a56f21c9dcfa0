"""Inputs for the benchmarks: Flickr8k as plain files and captions, however it was given, and samples of it."""

import csv
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from captionzoo.data_pipeline.preparing.cached import BACKBONE_THUMBNAIL, open_data

Item = TypeVar("Item")


class Photo(NamedTuple):
    path: Path
    captions: list[str]
    split: str


def photos(data: Path, *splits: str) -> list[Photo]:
    prepared, found = open_data(data, {}, BACKBONE_THUMBNAIL), []
    for split in map(prepared.split, splits):
        pairs = zip(prepared.pictures(split.pictures), split.references(), strict=True)
        found += [Photo(picture.path, captions, split.name) for picture, captions in pairs]
    return found


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """So many, taken at even distances."""
    return [items[int((place + 0.5) * len(items) / count)] for place in range(count)]


def write_photos(table: Path, chosen: Iterable[Photo]) -> Path:
    """A table may name only pictures under its own folder, so any others are copied there."""
    (copies := table.with_name("photos")).mkdir(exist_ok=True)
    rows = []
    for photo in chosen:
        path = photo.path if photo.path.is_relative_to(table.parent) else shutil.copy(photo.path, copies)
        rows += [(path, caption, photo.split) for caption in photo.captions]
    return write_table(table, ("image", "caption", "split"), rows)


def write_table(table: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return table
