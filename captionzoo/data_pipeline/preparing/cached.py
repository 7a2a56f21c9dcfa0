"""Opens what the user names as data, preparing a source into the cache the first time."""

import hashlib
import json
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.prepared import PreparedData, is_prepared
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.errors import UsageError
from captionzoo.storage import cache_folder

BACKBONE_THUMBNAIL = 96  # a backbone reads the originals; this is `prepare`'s default, so the cache is shared


def path_key(path: Path, *options: Any) -> str:
    """Stands for a place and a way to read it, without giving the place away."""
    return hashlib.sha256(json.dumps([path.resolve(), *options], default=str, sort_keys=True).encode()).hexdigest()[:24]


def open_data(data: Path, reading: dict[str, Any], picture_size: int) -> PreparedData:
    """A prepared folder as it is; a source is prepared into the cache, once."""
    if is_prepared(data):
        if reading:
            raise UsageError(f"{data} is prepared already, so give {', '.join(reading)} to `prepare` instead.")
        return PreparedData(data)
    if for_text := reading.keys() & {"text_column", "label_column"}:
        raise UsageError(f"{' and '.join(for_text)} is for tables of labelled text. See `captionzoo prepare --help`.")
    options: dict[str, Any] = {"picture_size": picture_size} | reading
    return prepare(data, cache_folder() / "prepared" / path_key(data, options), **options)
