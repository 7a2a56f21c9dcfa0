"""Parquet tables, also with pictures inside, as bytes or as the `datasets` library's {bytes, path}."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.packed import PARQUET_BATCH_ROWS, Packed, open_parquet
from captionzoo.data_pipeline.readers.table import HEADER_WITHIN_ROWS, Line, Objects, objects
from captionzoo.errors import UserError


def open_parquet_table(path: Path) -> Objects:
    """Rows are streamed, and a picture inside stands as its place in the file."""

    def lines() -> Iterator[Line]:
        with explaining_damage(path), open_parquet(path) as file:
            yield from itertools.starmap(Line, enumerate(_rows(path, file), 1))

    return objects(path, lines, itertools.islice(lines(), HEADER_WITHIN_ROWS), "row")


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    """Turns pyarrow's errors on reading into one message."""
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} is not a readable Parquet file ({cause}). Download or export it again.") from error


def _rows(path: Path, file: Any) -> Iterator[dict[str, Any]]:
    leaves = [file.schema.column(at) for at in range(len(file.schema))]
    binary = {
        at: _keys(file.reader.column_paths[at])
        for at, leaf in enumerate(leaves)
        if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
    }
    numbers = itertools.count()
    for group in range(file.num_row_groups):
        # The bytes are nearly all of the file, and are not needed to learn that every row has some.
        counts = {at: file.metadata.row_group(group).column(at).statistics for at in binary}
        skipped = {at for at in binary if counts[at] and counts[at].null_count == 0 and _has_sibling(at, leaves)}
        read = [leaf.path for at, leaf in enumerate(leaves) if at not in skipped]
        for batch in file.iter_batches(PARQUET_BATCH_ROWS, [group], read, use_threads=False):
            for row, number in zip(batch.to_pylist(), numbers, strict=False):
                for at, keys in binary.items():
                    parts = map(f"cell {number} {at} {{}}".format, itertools.count())
                    row = _with_places(row, keys, lambda name: Packed(path, next(parts), name))  # noqa: B023
                yield row


def _keys(stored: list[str]) -> list[str]:
    """Without the two levels that Parquet adds for each list."""
    in_lists = {at + step for at, key in enumerate(stored[:-1]) if at and key == "list" for step in (0, 1)}
    return [key for at, key in enumerate(stored) if at not in in_lists]


def _has_sibling(position: int, leaves: list[Any]) -> bool:
    """Another column then tells how many pictures the row has."""
    parent = leaves[position].path.rpartition(".")[0]
    others = (leaf for leaf in leaves if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE")
    return any(leaf.path.rpartition(".")[0] == parent for leaf in others)


def _with_places(node: Any, keys: list[str], place: Callable[[str], Packed]) -> Any:
    """Takes a place for every value of the column, null or not, since they are counted in that way when read."""
    if isinstance(node, list):
        return [_with_places(child, keys, place) for child in node]
    if not (keys and isinstance(node, dict)):
        packed = place("")
        return packed if isinstance(node, bytes) else None
    if keys == ["bytes"] and node.keys() <= {"bytes", "path"}:
        packed = place(node.get("path") or "")
        return node.get("path") if node.get("bytes", b"") is None else packed
    return node | {keys[0]: _with_places(node.get(keys[0], b""), keys[1:], place)}
