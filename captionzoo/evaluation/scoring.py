"""Scores captions from any system against references from any source."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.readers import ReadOptions, find_source
from captionzoo.data_pipeline.readers.in_memory import Data, as_temporary_source
from captionzoo.errors import UserError
from captionzoo.evaluation.matching import (
    Prediction,
    Reference,
    group_references,
    match,
    picture_locator,
    read_predictions,
)
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.storage import write_json

log = logging.getLogger(__name__)


def score(
    predictions: Data,
    references: Data | None = None,
    *,
    split: str | None = None,
    coco: str | Path | None = None,
    reading: dict[str, Any] | None = None,
    clipscore: bool = False,
    scorer: str | Path | None = None,
    images: str | Path | None = None,
    **table_options: Any,
) -> dict[str, Any]:
    """The metrics, with counts of the predictions that are `unmatched` and of the pictures `missing` a prediction.

    Either side is a path, or rows in memory such as a dict from each picture's name to its captions.
    `coco` is a new file for the matched predictions as COCO results. `reading` holds `ReadOptions` for the references,
    and `table_options` are those of `read_predictions`. CLIPScore, by the model `scorer`, is added if asked for, and is
    all that there is without references. It needs the pictures, which may lie in the folder `images`.
    """
    if coco and Path(coco).exists():
        raise UserError(f"{coco} exists already. Name another file as --coco.")
    with as_temporary_source(predictions) as table:
        written = read_predictions(table, **table_options)
    if references is None:
        return {"pictures": len(written)} | _clipscore(written, table, images, scorer)
    known = _read_references(references, reading or {})
    pairs, unmatched = match(written, known)
    references = references if isinstance(references, str | os.PathLike) else "the references"
    if not pairs:
        theirs = f'whose first is "{known[0].image}"' if known else "which holds no captions"
        raise UserError(f'No prediction, such as "{written[0].image}", names a picture of {references}, {theirs}.')
    if split:
        pairs = {reference: each for reference, each in pairs.items() if split in reference.splits}
        if not pairs:
            raise UserError(f"No prediction is for a picture that {references} puts in {split}. Leave out --split.")

    set_aside = [reference for reference in pairs if not reference.captions]
    known = [reference for reference in known if reference.captions]
    if not (pairs := {reference: each for reference, each in pairs.items() if reference.captions}):
        raise UserError(f"{references} marks every caption of these pictures as rejected or canned.")

    splits = {split} if split else set().union(*(reference.splits for reference in pairs))
    missing = [reference for reference in known if reference.splits & splits and reference not in pairs]
    _warn("Left out %d predictions that have no reference", [f'"{each.image}" ({each.place})' for each in unmatched])
    _warn("Left out %d pictures that have no prediction", [f'"{reference.image}"' for reference in missing])
    _warn("Left out %d pictures whose captions are all rejected or canned", [f'"{each.image}"' for each in set_aside])
    _warn("Scored %d empty predictions", [each.place for each in pairs.values() if not each.caption])
    if "train" in splits and len(splits) > 1:
        log.warning("These scores mix training pictures with held-out ones. Choose with --split.")

    fit = _clipscore(list(pairs.values()), table, images, scorer) if clipscore else {}
    if coco:
        Path(coco).parent.mkdir(parents=True, exist_ok=True)
        write_json(Path(coco), [_coco_result(reference, each) for reference, each in pairs.items()])
    captions, wanted = [each.caption for each in pairs.values()], [reference.captions for reference in pairs]
    counts = {"pictures": len(pairs), "unmatched": len(unmatched), "missing": len(missing)}
    return counts | caption_metrics(captions, wanted, with_control=True) | fit


def _clipscore(
    written: list[Prediction], table: Path, images: str | Path | None, scorer: str | Path | None
) -> dict[str, Any]:
    pictures = list(map(picture_locator(table, images), (each.image for each in written)))
    for each, picture in zip(written, pictures, strict=True):
        if not picture.is_file():
            raise UserError(f'{each.place}: CLIPScore needs the picture "{each.image}". Pass its folder as --images.')
    from captionzoo.evaluation.clipscore import ClipScorer

    model = ClipScorer(scorer)
    scores = model.scores(pictures, [each.caption for each in written])
    return {"clipscore": float(scores.mean()), "clipscore_model": model.name}


def _read_references(source: Data, reading: dict[str, Any]) -> list[Reference]:
    try:
        with as_temporary_source(source) as path:
            found = find_source(path, ReadOptions(**{name: value for name, value in reading.items() if value}))
            return group_references(found.records(), found.folder)
    except UserError as error:
        # The readers name the options of `prepare`, which here would apply to the predictions.
        message = re.sub(r"--(?=image-column|caption|layout|sheet|encoding)", "--references-", str(error))
        raise type(error)(message) from error


def _warn(message: str, examples: list[str]) -> None:
    if examples:
        log.warning(f"{message}: %s%s", len(examples), ", ".join(examples[:3]), ", ..." if examples[3:] else ".")


def _coco_result(reference: Reference, prediction: Prediction) -> dict[str, Any]:
    """References without ids give the picture's name in its place."""
    image_id = reference.image_id or reference.image
    is_number = image_id.isdecimal() and str(int(image_id)) == image_id
    return {"image_id": int(image_id) if is_number else image_id, "caption": prediction.caption}
