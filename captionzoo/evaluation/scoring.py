"""Scores captions from any system against references from any source."""

import logging
import re
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.readers import read_records
from captionzoo.errors import UserError
from captionzoo.evaluation.matching import (
    Prediction,
    Reference,
    find_picture,
    group_references,
    match,
    read_predictions,
)
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.storage import write_json

log = logging.getLogger(__name__)


def score(
    predictions: str | Path,
    references: str | Path | None = None,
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

    `coco` is a new file for the matched predictions as COCO results. `reading` holds `ReadOptions` for the references,
    and `table_options` are those of `read_predictions`. CLIPScore, by the model `scorer`, is added if asked for, and is
    all that there is without references. It needs the pictures, which may lie in the folder `images`.
    """
    if coco and Path(coco).exists():
        raise UserError(f"{coco} exists already. Name another file as --coco.")
    written = read_predictions(Path(predictions), **table_options)
    if references is None:
        return {"pictures": len(written)} | _clipscore(written, Path(predictions), images, scorer)
    known = _read_references(references, reading or {})
    pairs, unmatched = match(written, known)
    if not pairs:
        theirs = f'whose first is "{known[0].image}"' if known else "which holds no captions"
        raise UserError(f'No prediction, such as "{written[0].image}", names a picture of {references}, {theirs}.')
    if split:
        pairs = {reference: each for reference, each in pairs.items() if split in reference.splits}
        if not pairs:
            raise UserError(f"No prediction is for a picture that {references} puts in {split}. Leave out --split.")

    splits = {split} if split else set().union(*(reference.splits for reference in pairs))
    missing = [reference for reference in known if reference.splits & splits and reference not in pairs]
    _warn("Left out %d predictions that have no reference", [f'"{each.image}" ({each.place})' for each in unmatched])
    _warn("Left out %d pictures that have no prediction", [f'"{reference.image}"' for reference in missing])
    _warn("Scored %d empty predictions", [each.place for each in pairs.values() if not each.caption])
    if "train" in splits and len(splits) > 1:
        log.warning("These scores mix training pictures with held-out ones. Choose with --split.")

    fit = _clipscore(list(pairs.values()), Path(predictions), images, scorer) if clipscore else {}
    if coco:
        Path(coco).parent.mkdir(parents=True, exist_ok=True)
        write_json(Path(coco), [_coco_result(reference, each) for reference, each in pairs.items()])
    captions, wanted = [each.caption for each in pairs.values()], [reference.captions for reference in pairs]
    counts = {"pictures": len(pairs), "unmatched": len(unmatched), "missing": len(missing)}
    return counts | caption_metrics(captions, wanted, with_control=True) | fit


def _clipscore(
    written: list[Prediction], table: Path, images: str | Path | None, scorer: str | Path | None
) -> dict[str, Any]:
    pictures = [find_picture(each.image, table, images) for each in written]
    for each, picture in zip(written, pictures, strict=True):
        if not picture.is_file():
            raise UserError(f'{each.place}: CLIPScore needs the picture "{each.image}". Pass its folder as --images.')
    from captionzoo.evaluation.clipscore import ClipScorer

    model = ClipScorer(scorer)
    scores = model.scores(pictures, [each.caption for each in written])
    return {"clipscore": float(scores.mean()), "clipscore_model": model.name}


def _read_references(source: str | Path, reading: dict[str, Any]) -> list[Reference]:
    try:
        return group_references(read_records(source, **reading))
    except UserError as error:
        # The readers name the options of `prepare`, which here would apply to the predictions.
        message = re.sub(r"--(?=(image|caption)-column|sheet|encoding)", "--references-", str(error))
        raise type(error)(message) from error


def _warn(message: str, examples: list[str]) -> None:
    if examples:
        log.warning(f"{message}: %s%s", len(examples), ", ".join(examples[:3]), ", ..." if examples[3:] else ".")


def _coco_result(reference: Reference, prediction: Prediction) -> dict[str, Any]:
    """References without ids give the picture's name in its place."""
    image_id = reference.image_id or reference.image
    is_number = image_id.isdecimal() and str(int(image_id)) == image_id
    return {"image_id": int(image_id) if is_number else image_id, "caption": prediction.caption}
