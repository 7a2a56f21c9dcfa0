"""How everything stored is written: whole or not at all, by one process at a time, and with a format version."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from captionzoo.errors import UserError

MAX_JSON_BYTES = 100_000_000
SCRATCH_PREFIX = ".partial-"


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("CAPTIONZOO_CACHE") or platformdirs.user_cache_dir("captionzoo"))


def inside(folder: Path, path: Path) -> Path:
    """For what came from someone else, where a link could lead to any file of the user's."""
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):  # unlike `resolve`, it bears a loop of links
        raise UserError(f"{path} is a link that leaves {folder}. Put a copy there instead.")
    return path


@contextmanager
def locked(lock_file: Path, busy: str | None = None) -> Iterator[None]:
    """Waits for any other holder or, given a message, refuses. A killed process holds no lock."""
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise UserError(busy) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file
            lock_file.unlink()  # filelock notices if it was waiting for this one, and makes another
        lock.release()


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise cannot_write(path, error.strerror) from error


def cannot_write(path: Path, cause: object) -> UserError:
    reason = str(cause).partition("\n")[0].rpartition("; ")[2].partition(" [Op:")[0]  # TensorFlow wraps it in much else
    return UserError(
        f"Cannot write {path} ({reason}). What was saved before is kept. Free some space, and run the command again."
    )


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(path: Path, earlier: Path | None = None) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds.

    What `path` held until then becomes `earlier`, if that is given.
    """
    # Always the same name, so that the next writer clears away what a killed one left.
    scratch = path.with_name(SCRATCH_PREFIX + path.name)
    with explaining_full_disk(path), locked(scratch.with_name(f"{scratch.name}.lock")):
        try:
            scratch.unlink(missing_ok=True)
            yield scratch
            flush_to_disk(scratch)
            if earlier and path.exists():
                path.replace(earlier)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def write_versioned(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    write_json(path, {"format": f"captionzoo-{kind}", "version": version, **content})


def read_versioned(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """Asking the result, at any depth, for a key that it lacks raises a UserError that names the file."""

    class Stored(dict):
        def __missing__(self, key: str) -> None:
            raise damaged(path, f"it lacks {key!r}")

    if path.stat().st_size > MAX_JSON_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_JSON_BYTES // 10**6} MB for a {kind} file.")
    try:
        content = json.loads(path.read_bytes(), object_hook=Stored)
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict) or content.get("format") != f"captionzoo-{kind}":
        raise UserError(f"{path} is not a captionzoo {kind} file.")
    if content.get("version") not in range(1, newest_version + 1):
        raise UserError(
            f"{path} has {kind} format version {content.get('version')}, and this release reads up to "
            f"{newest_version}. Upgrade captionzoo."
        )
    return content


def damaged(path: Path, cause: object, mend: str = "make it again") -> UserError:
    return UserError(f"{path} is damaged ({cause}). Restore it from a copy, or {mend}.")
