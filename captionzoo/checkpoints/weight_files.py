"""Arrays in a safetensors file, with checksums."""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from captionzoo.storage import damaged, replacing

Arrays = dict[str, np.ndarray]


def write_arrays(path: Path, arrays: Arrays, progress: str | None = None, earlier: Path | None = None) -> None:
    """Whole or not at all. What `path` held becomes `earlier`, if that is given."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"crc32": _checksum(arrays)}
    if progress:
        metadata |= {"progress": progress, "header_crc32": _header_checksum(arrays, progress)}
    with replacing(path, earlier) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata))


def read_arrays(path: Path, mend: str) -> tuple[Arrays, str]:
    """Also gives the progress that was stored with them, if any."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays, metadata = {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: a type that NumPy lacks
        raise damaged(path, error, mend) from None
    progress = metadata.get("progress", "")
    header_is_whole = metadata.get("header_crc32") in (None, _header_checksum(arrays, progress))
    if metadata.get("crc32") != _checksum(arrays) or not header_is_whole:
        raise damaged(path, "its checksum differs", mend)
    return arrays, progress


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return str(checksum)


def _header_checksum(arrays: Arrays, progress: str) -> str:
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in sorted(arrays)]
    return str(zlib.crc32(json.dumps([layout, progress]).encode()))
