"""Lets a run go on from its untouched source, although this release reads that otherwise than the one that began it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import find_pictures, visible_files
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.errors import UserError

log = logging.getLogger(__name__)

READERS = 2  # raise it when a change of the readers can change a data fingerprint
_FIRST_READING = {"captions": "whole", "caption_suffix": ".txt", "vocabulary": "words"}


def as_first_read(
    resumed: Run | None, open_data: Callable[[dict[str, Any]], PreparedData], reading: dict[str, Any]
) -> PreparedData:
    """A run from the first readers gets the very same data, wherever options can still give that."""
    if resumed and _is_from_earlier_readers(resumed):
        for options in (reading, _FIRST_READING | reading):
            with suppress(UserError):
                if (data := open_data(options)).fingerprint == resumed.description.data_fingerprint:
                    return data
    return open_data(reading)


def is_read_anew(run: Run, source: Path, preprocessing: dict[str, Any]) -> bool:
    """Whether only the readers can have changed the fingerprint. `preprocessing` is what the task would store now."""
    stored = run.description.preprocessing
    if not _is_from_earlier_readers(run) or "source" not in stored or stored["source"] != preprocessing.get("source"):
        return False
    if _options(stored) != _options(preprocessing):
        return False
    begun = datetime.fromisoformat(run.description.created).timestamp() + 1  # it is stored in whole seconds
    if any(max(status.st_mtime, status.st_ctime) > begun for status in map(Path.stat, _files(source, preprocessing))):
        return False
    log.warning("This release reads %s otherwise than when %s began. It goes on with that.", source, run.folder)
    return True


def _is_from_earlier_readers(run: Run) -> bool:
    return run.description.preprocessing.get("readers", 1) != READERS


def _options(preprocessing: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in preprocessing.get("reading", {}).items() if name != "images"}


def _files(source: Path, preprocessing: dict[str, Any]) -> list[Path]:
    """All that may have been read: the source but for runs inside it, and a captioner's pictures."""
    files = list(visible_files(source)) if source.is_dir() else [source]
    if "labels" not in preprocessing:
        images = preprocessing.get("reading", {}).get("images") or ([] if source.is_dir() else source.parent)
        for folder in images if isinstance(images, list) else [images]:
            files += find_pictures(folder)
    runs = {file.parent for file in files if file.name == "run.json"}
    return [file for file in files if runs.isdisjoint(file.parents) and file.exists()]
