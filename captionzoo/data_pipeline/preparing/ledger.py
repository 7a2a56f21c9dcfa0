"""The working record of an unfinished `prepare`: every row and its fate so far, on disk.

Each stage commits after a batch and starts from what is not yet settled, so memory stays flat and an interrupted run
goes on where it stopped.
"""

import itertools
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.workers import ordered_map, usable_cores
from captionzoo.progress import ProgressBar

Item = TypeVar("Item")

LEDGER = "ledger.sqlite"
MAX_DEFAULT_WORKERS = 8
BATCHES_WORTH_A_WORKER = 4

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -8192;
CREATE TABLE IF NOT EXISTS rows (
    id INTEGER PRIMARY KEY, place, image, path, other_folder, original, caption, split, reason, detail, picture,
    repeat_of
);
CREATE TABLE IF NOT EXISTS pictures (id INTEGER PRIMARY KEY, name, path, digest UNIQUE, thumbnail);
CREATE TABLE IF NOT EXISTS seen (key PRIMARY KEY, row) WITHOUT ROWID;
"""


def open_ledger(folder: Path) -> sqlite3.Connection:
    """The folder's ledger, new or as it was left."""
    ledger = sqlite3.connect(folder / LEDGER, check_same_thread=False)  # the subword trainer reads from its own thread
    ledger.executescript(_SCHEMA)
    return ledger


def single(ledger: sqlite3.Connection, query: str) -> Any:
    """The query's one value."""
    return ledger.execute(query).fetchone()[0]


def location_key(path: str, part: str) -> bytes:
    """One value for a picture's file and its part of that."""
    return os.fsencode(f"{path}\0{part}")


def location(key: bytes) -> Packed:
    """Undoes `location_key`."""
    path, _, part = os.fsdecode(key).partition("\0")
    return Packed(Path(path), part)


def storable(text: str) -> str:
    """Spells out half characters, which JSON escapes and odd file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def in_batches(
    label: str,
    function: Callable[[list[Any]], list[Any]],
    items: Iterable[Item],
    argument: Callable[[Item], Any],
    *,
    count: int,
    batch_size: int,
    workers: int | None,
) -> Iterator[list[tuple[Item, Any]]]:
    """Runs `function` on the items' arguments in workers, and gives each batch's items back with their results."""
    if workers is None:
        workers = min(usable_cores(), MAX_DEFAULT_WORKERS, count // (batch_size * BATCHES_WORTH_A_WORKER))
        workers = workers if workers > 1 else 0
    source = iter(items)
    waiting: list[list[Item]] = []

    def arguments() -> Iterator[list[Any]]:
        while batch := list(itertools.islice(source, batch_size)):
            waiting.append(batch)
            yield list(map(argument, batch))

    with (
        closing(ordered_map(function, arguments(), workers if count else 0)) as results,
        ProgressBar(label=label, total=count, unit="") as progress,
    ):
        for result in results:
            yield list(zip(waiting.pop(0), result, strict=True))
            progress.update(len(result))
