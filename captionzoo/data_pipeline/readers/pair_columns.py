"""Which columns of a table hold the pictures and the captions: by their names, and else by what is in them."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import PictureError, is_picture_name, load_square
from captionzoo.data_pipeline.readers.columns import Column, Samples
from captionzoo.data_pipeline.readers.paths import readings
from captionzoo.data_pipeline.splits import ALIASES
from captionzoo.data_pipeline.vocabulary import count_words

IMAGE_NAMES = (
    *("image", "file_name", "path", "file", "file_path", "image_name", "image_path", "image_file", "image_file_name"),
    *("img", "img_name", "img_path", "img_file", "photo", "photo_name", "photo_path", "photo_file", "picture"),
    "images",
)
IMAGE_ID_NAMES = ("image_id", "img_id", "photo_id")
CAPTION_NAMES = ("caption", "text", "description", "captions", "caption_text", "sentence", "sentences", "alt_text")
MOST = 0.8
SENTENCE_WORDS = 4


class PictureColumn(Column):
    """Pictures inside the table come first, then a usual name, and then the column that holds pictures' paths."""

    def unchosen(self, header: Sequence[str], samples: Samples) -> list[int]:
        """A bare `id` or `url` counts only where no column holds paths."""
        usual = self.named(self.names, header)
        packed = [at for at, cells in enumerate(samples) if any(isinstance(cell, Packed) for cell in cells)]
        named_inside = [at for at in packed if at in usual]
        if inside := named_inside or [at for at in packed if any(map(_decodes, samples[at][:5]))]:
            return inside
        by_name = super().unchosen(header, samples)
        if by_name and by_name in (usual, self.named(IMAGE_ID_NAMES, header)):
            return by_name
        held = [at for at, cells in enumerate(samples) if at not in packed and _hold_pictures(cells)]
        # A file's name and its whole path are no rivals.
        names = {tuple(_last_part(cell) for cell in samples[at]) for at in held}
        return [max(held, key=lambda at: len(str(samples[at][0])))] if len(names) == 1 else held or by_name

    def is_data(self, cell: str) -> bool:
        """A header names no picture."""
        return _names_a_picture(cell)


class CaptionColumn(Column):
    """Without a usual name, only the one column beside the pictures, and only if it reads like captions."""

    def unchosen(self, header: Sequence[str], samples: Samples) -> list[int]:
        """Under a header it must hold sentences, and the header must be in words that are not known at all."""
        if by_name := super().unchosen(header, samples):
            return by_name
        others = [at for at, cells in enumerate(samples) if cells and not _hold_pictures(cells)]
        if len(others) != 1 or sum(map(bool, samples)) != 2 or self.named(IMAGE_NAMES, header):
            return []
        texts = [str(cell) for cell in samples[others[0]]]
        if any(header):
            return others if statistics.median(map(count_words, texts)) >= SENTENCE_WORDS else []
        return [] if all(text.lower() in ALIASES or re.fullmatch(r"[-\d.,]+", text) for text in texts) else others


def _decodes(cell: Any) -> bool:
    """Bytes in a table may as well be a hash or a vector."""
    try:
        return isinstance(cell, Packed) and load_square(cell.source, 8) is not None
    except PictureError:
        return False


def _hold_pictures(cells: Sequence[Any]) -> bool:
    pictures = [isinstance(cell, Packed) or (isinstance(cell, str) and _names_a_picture(cell)) for cell in cells]
    return sum(pictures) >= MOST * len(cells) > 0


def _names_a_picture(cell: str) -> bool:
    return is_picture_name(_last_part(cell))


def _last_part(cell: Any) -> str:
    return next(readings(str(cell)), ("",))[-1]
