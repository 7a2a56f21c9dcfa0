"""Reads predictions and references, and pairs them by the pictures' names or COCO ids. No picture is opened."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from captionzoo.data_pipeline.cleaning import MAX_CAPTION_CHARACTERS, tidy
from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers import Column, Record, read_table
from captionzoo.data_pipeline.readers.layouts import CAPTION_NAMES, IMAGE_NAMES
from captionzoo.errors import UserError

log = logging.getLogger(__name__)

# Beside the usual names, so that a table with both the true caption and a prediction is asked about.
PREDICTION_NAMES = (
    *("prediction", "predictions", "predicted", "predicted_caption", "pred", "pred_caption", "hypothesis"),
    *("generated", "generated_caption", "generated_text", "output", "candidate"),
)


class Prediction(NamedTuple):
    image: str
    caption: str
    place: str


@dataclass(eq=False)
class Reference:
    image: str  # as written
    parts: tuple[str, ...]  # of its whole path
    image_id: str | None
    splits: set[str | None] = field(default_factory=set)
    captions: list[str] = field(default_factory=list)


def read_predictions(
    path: Path,
    image_column: str | None = None,
    caption_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Prediction]:
    def plain_output(cells: list[str]) -> list[str] | None:
        return ["image", "caption"] if cells[1:] and is_picture_name(cells[0]) and not any(cells[2:]) else None

    columns = {
        "image": Column(IMAGE_NAMES, "--image-column", image_column, last_resorts=("image_id", "img_id", "photo_id")),
        "caption": Column((*CAPTION_NAMES, *PREDICTION_NAMES), "--caption-column", caption_column),
    }
    rows = read_table(path, columns, encoding=encoding, sheet=sheet, guess_header=plain_output)
    predictions = [Prediction(row.values["image"], tidy(row.values["caption"]), row.place) for row in rows]
    if not predictions:
        raise UserError(f"{path} holds no predictions.")
    for each in predictions:
        if len(each.caption) > MAX_CAPTION_CHARACTERS:
            raise UserError(f"{each.place}: a caption may have {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.")
    return predictions


def find_picture(name: str, table: Path, images: str | Path | None = None) -> Path:
    """In `images`; or else from the table's folder, as a batch names it, or from here, as `caption` does."""
    path = Path(name.replace("\\", "/"))
    places = [Path(images, path), Path(images, path.name)] if images else [table.parent / path, path]
    return next(filter(os.path.isfile, places), places[0])


def group_references(records: Iterable[Record]) -> list[Reference]:
    """Leaves out what `prepare` would: broken rows, and captions that are empty or repeat one for the same picture."""
    references: dict[tuple, Reference] = {}
    broken = []
    for record in records:
        malformed = record.problem and record.problem.reason != "not_in_official_splits"
        if malformed or not record.image or len(record.caption) > MAX_CAPTION_CHARACTERS:
            broken.append(record.place)
        elif caption := tidy(record.caption):
            parts = _parts(os.path.normpath(record.path or record.folder / record.image.replace("\\", "/")))
            reference = references.setdefault((parts, record.image_id), Reference(record.image, parts, record.image_id))
            reference.splits.add(record.split)
            if caption not in reference.captions:
                reference.captions.append(caption)
    if broken:
        log.warning("Left out %d broken rows of the references, such as %s.", len(broken), broken[0])
    return list(references.values())


def match(
    predictions: Sequence[Prediction], references: Sequence[Reference]
) -> tuple[dict[Reference, Prediction], list[Prediction]]:
    """Gives the pairs in the references' order, and the predictions that have none. An exact repeat counts once."""
    by_id = {reference.image_id: reference for reference in references}
    # Decided once for the file, since the id 7 and the name 7.jpg can be two pictures.
    uses_ids = any(each.image in by_id for each in predictions)
    names = _Names(references)
    pairs: dict[Reference, Prediction] = {}
    unmatched = []
    for each in predictions:
        reference = by_id.get(each.image) if uses_ids and not is_picture_name(each.image) else names.find(each)
        if reference is None:
            unmatched.append(each)
        elif (first := pairs.setdefault(reference, each)).image != each.image:
            raise UserError(
                f'"{first.image}" ({first.place}) and "{each.image}" ({each.place}) both fit the reference '
                f'"{reference.image}". Keep one, or write the folders in the references too.'
            )
        elif first.caption != each.caption:
            raise UserError(f'"{each.image}" has two predictions, in {first.place} and {each.place}. Keep one.')
    return {reference: pairs[reference] for reference in references if reference in pairs}, unmatched


class _Names:
    def __init__(self, references: Sequence[Reference]) -> None:
        self._by_stem = defaultdict[str, list[Reference]](list)
        for reference in references:
            self._by_stem[_stem(reference.parts[-1])].append(reference)
        self._folders = {folder.casefold() for reference in references for folder in reference.parts[-2:-1]}

    def find(self, prediction: Prediction) -> Reference | None:
        """The reference whose path ends most like the prediction's. Either may leave out the suffix."""
        parts = _parts(prediction.image) or ("",)

        def likeness(reference: Reference) -> tuple[int, bool]:
            folders = zip(parts[-2::-1], reference.parts[-2::-1], strict=False)
            shared = takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), folders)
            return len(list(shared)), reference.parts[-1] == parts[-1]

        fitting = {
            reference: likeness(reference)
            for reference in self._by_stem.get(_stem(parts[-1]), [])
            if reference.parts[-1].casefold() == parts[-1].casefold()
            or not (is_picture_name(parts[-1]) and is_picture_name(reference.parts[-1]))
        }
        closest = max(fitting.values(), default=None)
        # london/1.jpg is not paris/1.jpg when the references have a london too.
        if closest is None or (not closest[0] and len(parts) > 1 and parts[-2].casefold() in self._folders):
            return None
        best = [reference for reference, score in fitting.items() if score == closest]
        if len(best) > 1:
            rivals = " and ".join("/".join(reference.parts[-2:]) for reference in best[:2])
            raise UserError(
                f'{prediction.place}: "{prediction.image}" fits {rivals}. Write its folder and name in full.'
            )
        return best[0]


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", path)) if part not in ("", "."))


def _stem(name: str) -> str:
    """Without a number's leading zeros, which spreadsheets and COCO's ids drop."""
    stem = name.rpartition(".")[0] if is_picture_name(name) else name
    return stem.lstrip("0") if stem.isdecimal() else stem.casefold()
