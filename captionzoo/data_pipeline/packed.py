"""Pictures that lie inside another file, a shard or a Parquet table, and are read from there without unpacking."""

import functools
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PARQUET_BATCH_ROWS = 32
_BATCHES_KEPT = 4  # threads ask for rows slightly out of order


@dataclass(frozen=True)
class Packed:
    """Stands where a picture's path would."""

    file: Path
    part: str  # "bytes START COUNT", or "cell ROW COLUMN INDEX" for the INDEXth value of a Parquet leaf column
    name: str = ""

    @property
    def source(self) -> "Path | Packed":
        """Without a part, it is the whole file."""
        return self if self.part else self.file

    def __str__(self) -> str:
        return f"{self.name or self.part} in {self.file}"

    def read_bytes(self) -> bytes:
        """The picture's file as it was packed."""
        kind, *numbers = self.part.split()
        if kind == "cell":
            status = self.file.stat()
            row, column, index = map(int, numbers)
            return _parquet_column(self.file, column, status.st_size, status.st_mtime_ns).values(row)[index] or b""
        start, count = map(int, numbers)
        with self.file.open("rb") as stream:
            stream.seek(start)
            return stream.read(count)


def open_parquet(path: Path) -> Any:
    """Reads page by page, so that memory does not grow with a row group."""
    from pyarrow.parquet import ParquetFile

    return ParquetFile(path, buffer_size=2**20, pre_buffer=False)


class _ParquetColumn:
    """Parquet cannot seek within a row group, so this keeps its place between reads."""

    def __init__(self, path: Path, column: int) -> None:
        self._file = open_parquet(path)
        self._name = self._file.schema.column(column).path
        self._group_sizes = [self._file.metadata.row_group(at).num_rows for at in range(self._file.num_row_groups)]
        self._lock = threading.Lock()
        self._recent: deque[tuple[range, Any]] = deque(maxlen=_BATCHES_KEPT)
        self._ahead = range(0)  # the rest of the row group that is being read
        self._batches: Iterator[Any] = iter(())

    def values(self, row: int) -> list[bytes | None]:
        with self._lock:
            while not (found := [cells[row - rows.start] for rows, cells in self._recent if row in rows]):
                if row not in self._ahead:
                    self._open_group_of(row)
                cells = next(self._batches).column(0)
                self._recent.append((self._ahead[: len(cells)], cells))
                self._ahead = self._ahead[len(cells) :]
        return list(_leaves(found[0].as_py()))

    def _open_group_of(self, row: int) -> None:
        start = 0
        for group, size in enumerate(self._group_sizes):
            if row < start + size:
                self._ahead = range(start, start + size)
                self._batches = self._file.iter_batches(PARQUET_BATCH_ROWS, [group], [self._name], use_threads=False)
                return
            start += size
        raise ValueError(f"it has no row {row + 1}")


@functools.lru_cache(maxsize=1)
def _parquet_column(path: Path, column: int, *version: int) -> _ParquetColumn:
    return _ParquetColumn(path, column)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    else:
        yield value
