"""Saving a folder's captions: as one table, or as a text file beside each picture. `train` can read either."""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.readers.cells import as_text_cell
from captionzoo.data_pipeline.readers.sidecars import pair_texts
from captionzoo.errors import UsageError, UserError
from captionzoo.storage import replacing

TABLE_SUFFIXES = (".csv", ".jsonl")
LOOKS_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def check_new_file(path: Path, suffixes: Collection[str], overwrite: bool) -> None:
    """Refuses a path that could not be written, before any work is done for it."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} must end in one of {', '.join(suffixes)}.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists already. Name another file, or pass --overwrite.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Make it first.")


def write_table(path: Path, results: Sequence[dict[str, Any]]) -> None:
    """Pictures under the table's folder are named from there, so that the two can move together."""
    rows = [result | {"image": _name_from(path.parent, Path(result["image"]))} for result in results]
    with replacing(path) as scratch:
        if path.suffix.lower() == ".jsonl":
            scratch.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
        else:
            scratch.write_bytes(encode_csv(rows))


def encode_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    """A table of each row's `image` and `caption`, in which a spreadsheet finds no formula."""
    table = io.StringIO()
    csv.writer(table).writerows([("image", "caption"), *map(_cells, rows)])
    return table.getvalue().encode("utf-8-sig", "surrogateescape")  # Excel needs the byte-order mark to read UTF-8


def sidecar_paths(pictures: Sequence[Path], overwrite: bool) -> dict[Path, Path]:
    """Each picture's text file. Without `overwrite`, a picture that has a caption already is left out."""

    @cache
    def survey(folder: Path) -> tuple[dict[str, str | None], Counter[str]]:
        texts = pair_texts([path.name for path in folder.glob("*")])
        return texts, Counter(Path(name).stem.casefold() for name in texts)

    found = {}
    for picture in pictures:
        (texts, stems), long_name = survey(picture.parent), f"{picture.name}.txt"
        text = texts.get(picture.name)
        owns_stem = picture.name in texts and stems[picture.stem.casefold()] == 1  # cat.jpg and cat.png do not
        if overwrite or not text:
            found[picture] = picture.parent / (f"{picture.stem}.txt" if owns_stem and text != long_name else long_name)
    return found


def write_sidecar(path: Path, caption: str, overwrite: bool) -> None:
    """One line of UTF-8."""
    check_new_file(path, (".txt",), overwrite)
    with replacing(path) as scratch:
        scratch.write_text(f"{caption}\n", encoding="utf-8")


def _name_from(folder: Path, picture: Path) -> str:
    folder, picture = (Path(os.path.abspath(path)) for path in (folder, picture))  # noqa: PTH100  (links stay links)
    return (picture.relative_to(folder) if picture.is_relative_to(folder) else picture).as_posix()


def _cells(row: dict[str, Any]) -> tuple[str, str]:
    image = row["image"]
    return image if as_text_cell(image) == image else f"./{image}", as_text_cell(row["caption"])
