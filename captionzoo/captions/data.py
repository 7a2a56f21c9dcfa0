"""From what the user names as data to the pictures and rows that a captioner takes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.batches import Features, PictureSource, Pixels
from captionzoo.data_pipeline.prepare import prepare
from captionzoo.data_pipeline.prepared import PreparedData, is_prepared
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.errors import UsageError
from captionzoo.storage import cache_folder


def path_key(path: Path, *options: Any) -> str:
    return hashlib.sha256(json.dumps([path.resolve(), *options], default=str, sort_keys=True).encode()).hexdigest()[:24]


def open_data(data: Path, reading: dict[str, Any], picture_size: int) -> PreparedData:
    """A prepared folder as it is; a source is prepared into the cache, once."""
    if is_prepared(data):
        if reading:
            raise UsageError(f"{data} is prepared already, so give {', '.join(reading)} to `prepare` instead.")
        return PreparedData(data)
    options = {"picture_size": picture_size} | reading
    return prepare(data, cache_folder() / "prepared" / path_key(data, options), **options)


def picture_source(
    data: PreparedData, split: str, preprocessing: CaptionPreprocessing, size: int, strength: float = 0, views: int = 1
) -> PictureSource:
    if preprocessing.backbone is None:
        return Pixels(data, preprocessing.loaded_size, size, strength)
    from captionzoo.pretrained.extraction import ensure_features

    return Features(
        data, ensure_features(preprocessing.backbone, data.pictures(data.split(split).pictures), views), views
    )
