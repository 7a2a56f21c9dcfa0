"""DailyDialog (Li et al., 2017) and ISEAR (Scherer and Wallbott, 1994), as they are distributed."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.readers import Column, MissingColumnError, Row, read_table, read_text
from captionzoo.errors import UserError

log = logging.getLogger(__name__)

# DailyDialog calls the first "no emotion" and the fifth "happiness".
DAILYDIALOG_LABELS = dict(
    zip("0123456", ["neutral", "anger", "disgust", "fear", "joy", "sadness", "surprise"], strict=True)
)
DAILYDIALOG_SPLITS = {f"dialogues_{split}.txt": split for split in ("train", "validation", "test")}
DAILYDIALOG_WHOLE = "dialogues_text.txt"
ISEAR_LABELS = dict(zip("1234567", ["joy", "fear", "anger", "sadness", "disgust", "shame", "guilt"], strict=True))
ISEAR_NON_ANSWER = re.compile(r"no response|not applicable|no description|same as |(none|nothing|blank)\W*$", re.I)


def dailydialog_files(source: Path) -> dict[Path, str | None]:
    """The files of dialogues with their splits: the official ones if they are unpacked, or else the whole corpus."""
    if source.is_file():
        return {source: None} if source.name in (DAILYDIALOG_WHOLE, *DAILYDIALOG_SPLITS) else {}
    for names in (DAILYDIALOG_SPLITS, [DAILYDIALOG_WHOLE]):
        # The archives unpack to train/ or to train/train/.
        found = [path for name in names for depth in range(3) for path in source.glob("*/" * depth + name)]
        if found:
            return {path: DAILYDIALOG_SPLITS.get(path.name) for path in {path.name: path for path in found}.values()}
    return {}


def read_dailydialog(path: Path, encoding: str | None) -> Iterator[Row]:
    """A line is a dialogue whose utterances end in __eou__. The same line of the labels has a digit for each."""
    labels_path = path.with_name(path.name.replace("dialogues", "dialogues_emotion").replace("_text", ""))
    if not labels_path.is_file():
        raise UserError(f"{path} has no {labels_path.name} beside it. Unpack DailyDialog again.")
    dialogues, labels = (read_text(each, encoding).rstrip().split("\n") for each in (path, labels_path))
    if len(dialogues) != len(labels):
        raise UserError(
            f"{path} has {len(dialogues)} lines and {labels_path.name} has {len(labels)}. Unpack DailyDialog again."
        )
    for number, (dialogue, line) in enumerate(zip(dialogues, labels, strict=True), 1):
        place, codes = f"{path.name} line {number}", line.split()
        utterances = dialogue.rstrip().removesuffix("__eou__").split("__eou__")
        if len(utterances) != len(codes):
            log.warning("Left out %s: it has %d utterances and %d labels.", place, len(utterances), len(codes))
            continue
        for text, code in zip(utterances, codes, strict=True):
            if code not in DAILYDIALOG_LABELS:
                raise UserError(f'{labels_path} line {number}: "{code}" is not an emotion. They run from 0 to 6.')
            yield Row(number, place, {"text": text, "label": DAILYDIALOG_LABELS[code]})


def read_isear(path: Path, **opening: Any) -> list[Row]:
    """Empty if the table is not ISEAR's. A report that only says there is none loses its text."""
    columns = {"text": Column(("SIT",), "--text-column"), "label": Column(("EMOT",), "--label-column")}
    try:
        # In the usual copy a few reports hold a stray separator; they are read up to it.
        rows = list(read_table(path, columns, keep_broken=True, **opening))
    except MissingColumnError:
        return []
    for row in rows:
        text = re.sub(r"(?<!\S)á(?!\S)", " ", row.values["text"]).strip("[] ")  # á marks the database's line ends
        row.values["text"] = "" if ISEAR_NON_ANSWER.match(text) else text
        row.values["label"] = ISEAR_LABELS.get(row.values["label"], "")
    return rows
