"""Converted programs in the user's cache, each named KEY.CHECKSUM.tflite."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from captionzoo.storage import SCRATCH_PREFIX, cache_folder, explaining_full_disk, flush_to_disk, locked

log = logging.getLogger(__name__)

FOLDER = "programs"
# CAPTIONZOO_CACHE may hold the user's files too, so nothing is deleted unless it has such a name.
ENTRIES = f"{'[0-9a-f]' * 32}.*.tflite"
UNUSED_DAYS = 30
SOURCES = ("zoo", "decoding", "pretrained", "runtime", "inference")  # the folders that decide what a program computes


def cached_program(identity: object, build: Callable[[Path], None]) -> Path | None:
    """Has `build` write the file unless it is there and whole. None if the cache cannot be written to."""
    folder = cache_folder() / FOLDER
    key = xxhash.xxh3_128_hexdigest(json.dumps([identity, _code_version()], sort_keys=True).encode())
    if path := _intact(folder, key):
        return path
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        return None
    scratch = folder / f"{key}.{SCRATCH_PREFIX.strip('.-')}.tflite"
    with explaining_full_disk(folder), locked(folder / f"{key}.lock"):
        if path := _intact(folder, key):  # another process was building it
            return path
        _drop_unused(folder)
        try:
            build(scratch)
            flush_to_disk(scratch)
            return scratch.replace(folder / f"{key}.{checksum(scratch)}.tflite")
        finally:
            scratch.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    """Of a file's bytes, at several gigabytes a second."""
    with path.open("rb") as content:
        return hashlib.file_digest(content, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]


def _intact(folder: Path, key: str) -> Path | None:
    """LiteRT would run a damaged program as it is."""
    for path in folder.glob(f"{key}.{'?' * 16}.tflite"):
        with suppress(OSError):  # another process has just dropped it, or the cache is read-only
            if checksum(path) != path.name.split(".")[1]:
                log.warning("The cached program %s is damaged, so it is built again.", path)
                path.unlink()
                continue
            with suppress(OSError):
                os.utime(path)
            return path
    return None


def _drop_unused(folder: Path) -> None:
    for path in folder.glob(ENTRIES):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > UNUSED_DAYS * 24 * 3600:
                path.unlink()


@cache
def _code_version() -> list[str]:
    """A version number would not change between two installs from git."""
    import ai_edge_litert

    package = Path(__file__).parents[1]
    source = b"".join(path.read_bytes() for name in SOURCES for path in sorted((package / name).glob("*.py")))
    return [ai_edge_litert.__version__, xxhash.xxh3_64_hexdigest(source)]
