"""A hidden file beside a batch's output, which holds each finished row, so that no work is done twice."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from captionzoo.errors import UserError
from captionzoo.storage import explaining_full_disk, locked, replacing

FORMAT = "captionzoo-batch-1"  # part of every key, so another version's entries are never used


def digest(*parts: Any) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """A key for a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Journal:
    """`job` stands for the input and the options. A file that this same job wrote, still unedited, may be replaced."""

    def __init__(self, out: Path, job: str, overwrite: bool) -> None:
        self.out = out
        self.job = job
        self.overwrite = overwrite
        self.path = out.with_name(f".{out.name}.progress")
        self.entries: dict[str, Any] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError):  # a kill may have cut a line short
                self.entries.update(json.loads(line))
        self._check_output()

    def add(self, key: str, entry: Any) -> None:
        """Returns once the entry is on disk."""
        self.entries[key] = entry
        with explaining_full_disk(self.out), self.path.open("a", encoding="ascii") as stream:
            stream.write("\n" + json.dumps({key: entry}))
            stream.flush()
            os.fsync(stream.fileno())

    def publish(self, write: Callable[[Path], None]) -> None:
        """Replaces the output with what `write` puts in a scratch file."""
        with replacing(self.out) as scratch:
            write(scratch)
            self._check_output()
            self.add(digest(self.job, file_digest(scratch)), "written")

    def _check_output(self) -> None:
        if self.out.exists() and not self.overwrite and digest(self.job, file_digest(self.out)) not in self.entries:
            raise UserError(
                f"{self.out} exists, and is not what these briefs and options wrote. "
                "Choose another --out, or pass --overwrite."
            )


@contextmanager
def open_journal(out: Path, job: str, overwrite: bool) -> Iterator[Journal]:
    """Refuses an output that another process is writing."""
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name a file as --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    busy = f"Another batch is writing {out}. Wait for it, or choose another --out."
    with locked(out.with_name(f".{out.name}.lock"), busy):
        yield Journal(out, job, overwrite)
