"""What every reader gives, and the names that splits go by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UserError

_SPLIT_OF = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(slots=True)
class Record:
    image: str  # as written in the source
    caption: str
    split: str | None  # None where the source does not say
    place: str  # such as "captions.csv row 14"
    folder: Path  # where a relative `image` starts
    image_id: str | None = None
    path: Path | None = None  # set by readers that list the picture themselves
    problem: Problem | None = None


@dataclass(frozen=True)
class ReadOptions:
    layout: str | None = None
    image_column: str | None = None
    caption_column: str | Sequence[str] | None = None
    split_column: str | None = None
    ignore_splits: bool = False
    encoding: str | None = None
    sheet: str | None = None


def split_named(label: str, place: str) -> str | None:
    label = label.strip().lower()
    if label and label not in _SPLIT_OF:
        raise UserError(
            f'{place}: the split "{label}" is not train, validation or test. Mend it, or pass --splits seeded.'
        )
    return _SPLIT_OF.get(label)


def split_in_name(name: str) -> str | None:
    """Finds the split in a name such as captions_val2017.json or Flickr_8k.devImages.txt."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next((_SPLIT_OF[word] for word in map(str.lower, reversed(words)) if word in _SPLIT_OF), None)
