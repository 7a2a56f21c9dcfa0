"""Reads predictions and references, and pairs them by the pictures' names or COCO ids. No picture is decoded."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from captionzoo.data_pipeline.cleaning import MAX_CAPTION_CHARACTERS, tidy
from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers import ReadOptions, Record, find_source, read_table
from captionzoo.data_pipeline.readers.finder import Found, PictureFinder
from captionzoo.data_pipeline.readers.pair_columns import (
    CAPTION_NAMES,
    IMAGE_ID_NAMES,
    IMAGE_NAMES,
    CaptionColumn,
    PictureColumn,
)
from captionzoo.data_pipeline.readers.paths import Parts, PathIndex, Renames, parts_of, readings
from captionzoo.errors import UserError

log = logging.getLogger(__name__)

# Beside the usual names, so that a table with both the true caption and a prediction is asked about.
PREDICTION_NAMES = (
    *("prediction", "predictions", "predicted", "predicted_caption", "pred", "pred_caption", "hypothesis"),
    *("generated", "generated_caption", "generated_text", "output", "candidate"),
)


class Prediction(NamedTuple):
    """A system's caption for a picture."""

    image: str
    caption: str
    place: str


@dataclass(eq=False)
class Reference:
    """A picture and its true captions. It has none if the data set has set them all aside."""

    image: str  # as written
    parts: Parts  # of its path, from the name of the source's folder on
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
    """From a table, or from lines of an id and a caption."""
    options = ReadOptions(image_column=image_column, caption_column=caption_column, encoding=encoding)
    if path.is_file() and (source := find_source(path, options)).layout == "lines":
        rows = [(record.image, record.caption, record.place) for record in source.records()]
    else:
        columns = {
            "image": PictureColumn(IMAGE_NAMES, "--image-column", image_column, last_resorts=IMAGE_ID_NAMES),
            "caption": CaptionColumn(
                (*CAPTION_NAMES, *PREDICTION_NAMES), "--caption-column", caption_column, printed_lists=True
            ),
        }
        table = read_table(path, columns, encoding=encoding, sheet=sheet)
        rows = [(row.values["image"], row.values["caption"], row.place) for row in table]
    predictions = [Prediction(image, tidy(caption), place) for image, caption, place in rows]
    if not predictions:
        raise UserError(f"{path} holds no predictions.")
    for each in predictions:
        if len(each.caption) > MAX_CAPTION_CHARACTERS:
            raise UserError(f"{each.place}: a caption may have {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.")
    return predictions


def picture_locator(table: Path, images: str | Path | None = None) -> Callable[[str], Path]:
    """Looks in `images` as `prepare` does; or else from the table's folder, as a batch names it, or from here.

    For a picture that is not there, it gives a path that does not exist.
    """
    folder = Path(os.path.abspath(images or table.parent))  # noqa: PTH100
    finder = PictureFinder(folder)

    def locate(name: str) -> Path:
        path = Path(name.replace("\\", "/"))
        if images and isinstance(found := finder.settled(name, finder.find_written(name, folder)), Found):
            return Path(found.path)
        places = [folder / path] if images else [table.parent / path, path]
        return next(filter(os.path.isfile, places), places[0])

    return locate


def group_references(records: Iterable[Record], folder: Path) -> list[Reference]:
    """Leaves out broken rows and empty captions. Repeats stay, as for pycocoevalcap. `folder` is the source's."""
    records = list(records)
    packed = Counter(record.image for record in records if isinstance(record.path, Packed))
    references: dict[tuple, Reference] = {}
    broken = []
    for record in records:
        reason = record.problem and record.problem.reason
        is_malformed = reason not in (None, "not_in_official_splits", "set_aside")
        if is_malformed or not record.image or len(record.caption) > MAX_CAPTION_CHARACTERS:
            broken.append(record.place)
        elif caption := tidy(record.caption):
            parts = _known_parts(record, folder)
            # Only their bytes tell one packed picture in several rows from several of one name.
            content = record.path.read_bytes() if record.path and packed[record.image] > 1 else b""
            key = (parts, record.image_id, content and hashlib.sha256(content).digest())
            reference = references.setdefault(key, Reference(record.image, parts, record.image_id))
            reference.splits.add(record.split)
            if reason != "set_aside":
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
    index, renames = PathIndex((reference.parts, reference) for reference in references), Renames()
    found = [
        (by_id.get(each.image), ()) if uses_ids and not is_picture_name(each.image) else _by_name(each, index, renames)
        for each in predictions
    ]
    pairs: dict[Reference, Prediction] = {}
    unmatched = []
    for each, (reference, renamed) in zip(predictions, found, strict=True):
        if reference is None or renames.is_contradicted(renamed):
            unmatched.append(each)
        elif (first := pairs.setdefault(reference, each)).image != each.image:
            raise UserError(
                f'"{first.image}" ({first.place}) and "{each.image}" ({each.place}) both fit the reference '
                f'"{reference.image}". Keep one, or write the folders in the references too.'
            )
        elif first.caption != each.caption:
            raise UserError(f'"{each.image}" has two predictions, in {first.place} and {each.place}. Keep one.')
    return {reference: pairs[reference] for reference in references if reference in pairs}, unmatched


def _by_name(prediction: Prediction, index: PathIndex[Reference], renames: Renames) -> tuple[Reference | None, Parts]:
    for parts in readings(prediction.image):
        if len(found := index.find(parts)) > 1:
            rivals = " and ".join("/".join(known[-2:]) for known, _ in found[:2])
            raise UserError(
                f'{prediction.place}: "{prediction.image}" fits {rivals}. Write its folder and name in full.'
            )
        if found:
            return found[0][1], renames.note(parts, found[0][0])
    return None, ()


def _known_parts(record: Record, folder: Path) -> Parts:
    written = next(filter(lambda parts: "%" not in parts[-1], readings(record.image)), parts_of(record.image))
    start = "" if os.path.isabs(record.image) else record.folder  # noqa: PTH117
    parts, top = parts_of(os.path.normpath(Path(start, *written))), parts_of(str(folder))
    return (parts[max(0, len(top) - 1) :] if parts[: len(top)] == top else parts) or ("",)
