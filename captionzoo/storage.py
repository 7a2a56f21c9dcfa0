"""How everything stored is written: whole or not at all, by one process at a time, and with a format version."""

import errno
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import platformdirs

from captionzoo.errors import UserError

Schema = TypeVar("Schema")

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
    """Turns a lack of space inside the block into a message that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise cannot_write(path, error.strerror) from error


def cannot_write(path: Path, cause: object) -> UserError:
    """The error for a lack of space."""
    reason = str(cause).partition("\n")[0].rpartition("; ")[2].partition(" [Op:")[0]  # TensorFlow wraps it in much else
    return UserError(
        f"Cannot write {path} ({reason}). What was saved before is kept. Free some space, and run the command again."
    )


def flush_to_disk(path: Path) -> None:
    """Returns once the file would outlast a power cut."""
    with path.open("r+b") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(path: Path, earlier: Path | None = None) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds.

    A file that is replaced keeps its permissions, and a link keeps leading to it. What `path` held until then becomes
    `earlier`, if that is given.
    """
    suffix = path.suffix
    path = Path(os.path.realpath(path)) if path.is_symlink() and path.exists() else path
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a plain file, so it cannot be replaced. Name another.")
    # Always the same name, so that the next writer clears away what a killed one left.
    scratch = path.with_name(SCRATCH_PREFIX + path.name + ("" if path.suffix == suffix else suffix))
    with explaining_full_disk(path), locked(scratch.with_name(f"{scratch.name}.lock")):
        try:
            scratch.unlink(missing_ok=True)
            if path.exists():
                scratch.touch(0o600)  # it may be private, even while it is half written
            yield scratch
            flush_to_disk(scratch)
            if path.exists():
                _copy_permissions(path, scratch)
            _move_into_place(scratch, path, earlier)
        finally:
            scratch.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    with suppress(OSError, AttributeError):  # the group is not ours to give, or the system has none
        os.chown(new, old.stat().st_uid if os.geteuid() == 0 else -1, old.stat().st_gid)
    with suppress(OSError):  # a file system without modes
        shutil.copymode(old, new)


def _move_into_place(scratch: Path, path: Path, earlier: Path | None) -> None:
    try:
        if earlier and path.exists():
            path.replace(earlier)
        scratch.replace(path)
    except OSError as error:  # as on Windows, while Excel has the file open
        names = (path.with_stem(f"{path.stem}-new{number or ''}") for number in itertools.count())
        kept = scratch.rename(next(name for name in names if not os.path.lexists(name)))
        raise UserError(
            f"Cannot replace {path} ({error.strerror}); another program may have it open. The new copy is {kept}."
        ) from error


def write_json(path: Path, content: Any) -> None:
    """Whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def write_versioned(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """With the name and version of its format, which `read_versioned` checks."""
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
    if type(content["version"]) is not int or content["version"] < 1:
        raise damaged(path, f"its version is {content['version']!r}, not a whole number above 0")
    if content["version"] > newest_version:
        raise UserError(
            f"{path} has {kind} format version {content['version']}, and this release reads up to "
            f"{newest_version}. Upgrade captionzoo."
        )
    return content


def checked(path: Path, content: Any, schema: type[Schema], part: str = "") -> Schema:
    """What was read from `path`, or from that `part` of it, as a dataclass or TypedDict whose types it must fit."""
    import msgspec

    try:
        return msgspec.convert(content, schema)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        where = f"{part}{place.rstrip('`')}".lstrip(".")
        problem = "its form is wrong" if "regex" in problem else problem.replace("`", "")
        raise damaged(path, f"{where}: {problem}" if where else problem) from None


def damaged(path: Path, cause: object, mend: str = "make it again") -> UserError:
    """The error for a stored file that cannot be used."""
    return UserError(f"{path} is damaged ({cause}). Restore it from a copy, or {mend}.")
