"""Which pictures a run, and every run that it started from, has trained on, so that none of them is scored."""

import logging
import zipfile
from typing import Any, NamedTuple

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.preparing.likeness import SKETCH_WIDTH, has_copy_among, sketches
from captionzoo.errors import UserError
from captionzoo.storage import damaged, replacing

log = logging.getLogger(__name__)

RECORD = "trained_on.npz"
VERSION = 1
MAX_RECORD_BYTES = 10**9
_NOTHING = np.empty((0, SKETCH_WIDTH), np.float16)


class _Record(NamedTuple):
    own: np.ndarray  # a sketch of each training picture
    inherited: np.ndarray  # of those of the runs before it
    is_whole: bool  # False if one of them kept no record


class Overlap(NamedTuple):
    """The pictures of a split that a run has trained on, or on a copy of."""

    mask: np.ndarray  # over the split's pictures
    checked: bool  # False if there may be more


def keep_record(run: Run, data: PreparedData, parent: Run | None) -> None:
    """Stores the record in a run that has none yet."""
    if (run.folder / RECORD).exists():
        return
    inherited, is_whole = _NOTHING, True
    if parent:
        earlier = _read(parent, data)
        inherited = np.concatenate([_unless_from(data, parent, earlier.own), earlier.inherited])
        is_whole = earlier.is_whole
    is_whole &= data.fingerprint == run.description.data_fingerprint
    with replacing(run.folder / RECORD) as scratch:
        np.savez(scratch, version=VERSION, own=_sketches(data, "train"), inherited=inherited, is_whole=is_whole)


def overlap(run: Run, data: PreparedData, split: str) -> Overlap:
    """Found by what the pictures look like, so it holds after they are renamed, resized or saved again."""
    record, pictures = _read(run, data), data.split(split).pictures
    if split == "train" and data.fingerprint == run.description.data_fingerprint:
        return Overlap(np.ones(len(pictures), bool), True)
    seen = np.concatenate([_unless_from(data, run, record.own), record.inherited])
    mask = has_copy_among(_sketches(data, split), seen) if len(seen) else np.zeros(len(pictures), bool)
    if not record.is_whole:
        log.warning("It is unknown whether %s has trained on these pictures: it has no full record.", run.folder)
    return Overlap(mask, record.is_whole)


def without(data: PreparedData, split: str, mask: np.ndarray, who: object) -> PreparedData:
    """The data without the split's pictures that `who` trained on. It must have others."""
    if not len(pictures := data.split(split).pictures[mask]):
        return data
    example = data.pictures(pictures[:1])[0].name
    finding = (
        f"{who} trained on {len(pictures):,} of the {len(mask):,} pictures in this {split} split, such as {example}"
    )
    if mask.all():
        raise UserError(f"{finding}. Score others, with --data or --split.")
    log.warning("%s. They are left out.", finding)
    return PreparedData(data.folder, left_out=frozenset(pictures.tolist()))


def unseen(run: Run, data: PreparedData, split: str) -> tuple[PreparedData, dict[str, Any]]:
    """What to evaluate on, and the figures that say so. Whoever asks for the run's own training split gets it whole."""
    if split == "train" and data.fingerprint == run.description.data_fingerprint:
        return data, {"left_out": 0, "overlap_checked": False}
    mask, checked = overlap(run, data, split)
    return without(data, split, mask, run.folder), {"left_out": int(mask.sum()), "overlap_checked": checked}


def _unless_from(data: PreparedData, run: Run, own: np.ndarray) -> np.ndarray:
    """In the run's own data, `prepare` has already kept each picture and its copies on one side."""
    return _NOTHING if data.fingerprint == run.description.data_fingerprint else own


def _sketches(data: PreparedData, split: str) -> np.ndarray:
    return sketches(data.pixels([index])[0] for index in data.split(split).pictures)


def _read(run: Run, data: PreparedData) -> _Record:
    """A run without a record is known to overlap only its own data's training split."""
    if not (path := run.folder / RECORD).is_file():
        return _Record(_NOTHING, _NOTHING, data.fingerprint == run.description.data_fingerprint)
    try:
        with np.load(path) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > MAX_RECORD_BYTES:
                raise ValueError(f"it is over {MAX_RECORD_BYTES // 10**9} GB")
            if stored["version"] != VERSION:
                raise UserError(f"{path} has version {stored['version']}, and this release reads {VERSION}. Upgrade.")
            own, inherited = (
                stored[name].astype(np.float16).reshape(-1, SKETCH_WIDTH) for name in ("own", "inherited")
            )
            return _Record(own, inherited, bool(stored["is_whole"]))
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise damaged(path, error, "delete it, which leaves the overlap unknown") from error
