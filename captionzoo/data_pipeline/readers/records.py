"""What every reader of pictures and captions takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import unknown_name

CAPTIONS = ("whole", "lines")
CAPTION_SUFFIXES = (".caption", ".txt")  # where a picture has both, the second holds its tags
SPLIT_MEND = "Mend it, or pass --splits seeded."


@dataclass(slots=True)
class Record:
    """One caption, and the picture that it is for."""

    image: str  # as written in the source
    caption: str
    split: str | None  # None where the source does not say
    place: str  # such as "captions.csv row 14"
    folder: Path  # where a relative `image` starts
    image_id: str | None = None
    path: Path | Packed | None = None  # set by readers that list or hold the picture themselves
    problem: Problem | None = None


@dataclass(frozen=True)
class ReadOptions:
    """What settles how a source is read, where its content does not."""

    layout: str | None = None
    image_column: str | None = None
    caption_column: str | Sequence[str] | None = None
    split_column: str | None = None
    captions: str | None = None  # whole: a cell or text file is one caption; lines: each of its lines is
    caption_suffix: str = CAPTION_SUFFIXES[0]
    ignore_splits: bool = False
    encoding: str | None = None
    sheet: str | None = None
    quiet: bool = False  # does not say what it chose

    def __post_init__(self) -> None:
        if self.captions and self.captions not in CAPTIONS:
            raise unknown_name("--captions", self.captions, CAPTIONS)
        if self.caption_suffix not in CAPTION_SUFFIXES:
            raise unknown_name("--caption-suffix", self.caption_suffix, CAPTION_SUFFIXES)
