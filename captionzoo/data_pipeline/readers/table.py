"""An open table, whatever its format: named columns, and lines that may nest."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.readers.cells import printed_list, unguarded, whole
from captionzoo.data_pipeline.readers.columns import Column, Header, column_positions, find_header
from captionzoo.errors import UserError, unknown_name

log = logging.getLogger(__name__)

HEADER_WITHIN_ROWS = 50
MAX_DEPTH = 12
MAX_COLUMNS = 2000

Keys = tuple[Any, ...]  # lead from a line to one of its cells; lists on the way are passed through


class Line(NamedTuple):
    """One row of a grid, or one object, as it is stored."""

    number: int  # as a spreadsheet counts, or the place of an object
    content: Any  # a dict, by position or by key, unless there is a problem
    problem: str | None = None
    split: str = ""  # the name that the rows stood under


class Row(NamedTuple):
    """One value for each wanted column. A line that holds lists gives several."""

    number: int
    place: str  # such as "captions.csv row 14"
    values: dict[str, str]  # by the caller's keys; "" for an empty cell or an absent optional column
    problem: str | None = None
    picture: Packed | None = None  # where the table holds the picture itself


@dataclass
class Table:
    """`lines` reads from the start at each call."""

    path: Path
    header: Header
    keys: list[Keys]  # of each column
    lines: Callable[[], Iterator[Line]]
    unit: str = "row"
    sheet: str = ""

    def cells(self, line: Line) -> list[Any]:
        """The line's values under the header's names."""
        return [_under(line.content, keys) for keys in self.keys]

    def rows(self, columns: Mapping[str, Column], quiet: bool = False) -> Iterator[Row]:
        """The wanted columns as text. Unless `quiet`, it says which they are."""
        positions = column_positions(self.path, self.header, columns)
        if not quiet:
            chosen = (f"{key} from {' and '.join(map(self.header.label, at))}" for key, at in positions.items() if at)
            log.info("%s: %s.", self.path.name, ", ".join(chosen))
        width, selections = len(self.keys), self._selections(positions)
        with_lists = {key for key, column in columns.items() if column.printed_lists}
        empty, prefix = dict.fromkeys(columns, ""), f"{self.path.name} {self.unit}"
        for line in self.lines():
            if len(self.keys) > width:
                width, selections = len(self.keys), self._selections(column_positions(self.path, self.header, columns))
            try:
                found = [each for selection in selections for each in _joined(line.content, selection, with_lists)]
                problem = line.problem
            except _BrokenLine as fault:
                found, problem = [{}], str(fault)
            for values in _without_blanks(found) if len(found) > 1 else found:
                picture = next((value for value in values.values() if isinstance(value, Packed)), None)
                texts = empty | {key: getattr(value, "name", value) for key, value in values.items()}
                if line.split and texts.get("split") == "":
                    texts["split"] = line.split
                yield Row(line.number, f"{prefix} {line.number}", texts, problem, picture)

    def _selections(self, positions: dict[str, list[int]]) -> list[dict[str, Keys]]:
        present = {key: [self.keys[at] for at in found] for key, found in positions.items() if found}
        return [dict(zip(present, each, strict=True)) for each in itertools.product(*present.values())]


@dataclass(kw_only=True)
class Grid(Table):
    """A sheet of a workbook or, with a delimiter, a text table."""

    stored: Callable[[], Iterator[Sequence[Any]]]  # every row from the top, titles and empty ones too
    delimiter: str | None = None


@dataclass(kw_only=True)
class Objects(Table):
    """Rows of keys and values, whose nested columns go by dotted paths."""

    document: Any = None  # the JSON value that holds them all, if there is one


def grid(
    path: Path,
    stored: Callable[[], Iterator[Sequence[Any]]],
    header: Header,
    sheet: str = "",
    delimiter: str | None = None,
) -> Grid:
    """The rows under the header. Empty rows are not rows."""
    width = len(header.names)

    def lines() -> Iterator[Line]:
        for number, cells in itertools.islice(enumerate(stored(), 1), header.rows_above + header.written, None):
            texts = stripped(cells)
            if not any(texts) or (width > 1 and texts == header.names):
                continue  # files joined end to end repeat their header
            problem = None
            if delimiter and any(texts[width:]):
                problem = f"{len(cells)} cells under a header of {width}. Put text that holds the separator in quotes."
            yield Line(number, dict(enumerate(map(unguarded, cells))), problem)

    keys: list[Keys] = [(position,) for position in range(width)]
    return Grid(path, header, keys, lines, sheet=sheet, stored=stored, delimiter=delimiter)


def header_of(rows: Iterable[Sequence[Any]], columns: Mapping[str, Column]) -> Header:
    """Looks for the header in a grid's first rows."""
    return find_header(list(map(stripped, itertools.islice(rows, HEADER_WITHIN_ROWS))), columns)


def stripped(cells: Sequence[Any]) -> list[str]:
    """A grid's row as text."""
    return [str(cell).strip() for cell in cells]


def objects(
    path: Path,
    stored: Callable[[], Iterator[Line]],
    sample: Iterable[Line],
    unit: str,
    sheet: str = "",
    document: Any = None,
) -> Objects:
    """The columns are those of the `sample`, and any whose first key turns up in a later line."""
    keys: list[Keys] = []
    names: list[str] = []
    samples: list[list[Any]] = []
    known: set[Any] = set()

    def learn(contents: Iterable[Any]) -> None:
        leaves: dict[Keys, list[Any]] = {}
        for content in contents:
            _collect({key: content[key] for key in content if key not in known}, (), leaves)
        parents = {each[:depth] for each in leaves for depth in range(1, len(each))}
        for each, values in itertools.islice(leaves.items(), max(0, MAX_COLUMNS - len(keys))):
            if values or each not in parents:
                keys.append(each)
                names.append(".".join(map(str, (sheet, *each) if sheet else each)))
                samples.append(values)
        known.update(each[0] for each in leaves)

    def lines() -> Iterator[Line]:
        for line in stored():
            if not isinstance(line.content, dict):
                line = line._replace(problem="not a JSON object. Mend the line.")
            elif not known.issuperset(line.content):
                learn([line.content])
            yield line

    learn(line.content for line in sample if isinstance(line.content, dict))
    return Objects(path, Header(names, samples), keys, lines, unit, sheet, document=document)


def choose_sheet(tables: Sequence[Table], columns: Mapping[str, Column], sheet: str | None) -> Table:
    """The named one, or else the only one with the wanted columns, or else the nearest miss."""
    if sheet:
        if named := [table for table in tables if table.sheet == sheet]:
            return named[0]
        raise unknown_name("--sheet", sheet, [table.sheet for table in tables])
    if len(fitting := [table.sheet for table in tables if not table.header.missing(columns)]) > 1:
        raise UserError(f"{tables[0].path}: {', '.join(fitting)} each hold such a table. Choose with --sheet.")
    return min(tables, key=lambda table: table.header.misfit(columns))


class _BrokenLine(Exception):
    pass


def _collect(node: Any, keys: Keys, leaves: dict[Keys, list[Any]], depth: int = 0) -> None:
    if not (isinstance(node, dict | list) and node and depth < MAX_DEPTH):
        if keys:
            leaves.setdefault(keys, []).extend([] if node in (None, "", [], {}) else [node])
    elif isinstance(node, dict):
        for key, child in node.items():
            _collect(child, (*keys, key), leaves, depth + 1)
    else:
        for child in node[:HEADER_WITHIN_ROWS]:
            _collect(child, keys, leaves, depth + 1)


def _under(node: Any, keys: Keys) -> Any:
    if not keys:
        return node
    if isinstance(node, list):
        return [_under(child, keys) for child in node if isinstance(child, dict)]
    return _under(node.get(keys[0]), keys[1:]) if isinstance(node, dict) else None


def _joined(node: Any, wanted: dict[str, Keys], with_lists: set[str]) -> list[dict[str, Any]]:
    """Columns under one list stay paired, item by item, and the others repeat beside them."""
    if isinstance(node, list):
        items = (item for item in node if isinstance(item, dict))
        return [found for item in items for found in _joined(item, wanted, with_lists)] or [{}]
    if not isinstance(node, dict):
        return [{}]
    single: dict[str, Any] = {}
    branches: list[list[dict[str, Any]]] = []
    deeper: dict[Any, dict[str, Keys]] = {}
    for key, keys in wanted.items():
        if len(keys) > 1:
            deeper.setdefault(keys[0], {})[key] = keys[1:]
            continue
        value = node.get(keys[0])
        if key in with_lists:
            value = printed_list(value)
        if isinstance(value, list):
            branches.append([{key: _text(item)} for item in value] or [{}])
        else:
            single[key] = _text(value)
    if not branches and not deeper:
        return [single]
    branches += [_joined(node.get(first), rest, with_lists) for first, rest in deeper.items()]
    if sum(len(branch) > 1 for branch in branches) > 1:
        raise _BrokenLine("several columns hold lists. Give each pair its own row.")
    return [single | dict(pair for part in parts for pair in part.items()) for parts in itertools.product(*branches)]


def _text(value: Any) -> str | Packed:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict | list):
        raise _BrokenLine("a nested value stands where text should.")
    if value is None or value != value:  # NaN is how pandas stores an empty cell
        return ""
    if isinstance(value, Packed):
        return value
    return json.dumps(value) if isinstance(value, bool) else str(whole(value) if type(value) is float else value)


def _without_blanks(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An empty item of a list, or an empty one of several chosen columns, is no row beside a filled one."""
    for key in {key for row in rows for key in row}:
        if not all(row.get(key) for row in rows):
            rests = [frozenset(pair for pair in row.items() if pair[0] != key) for row in rows]
            filled = {rest for rest, row in zip(rests, rows, strict=True) if row.get(key)}
            rows = [row for rest, row in zip(rests, rows, strict=True) if row.get(key) or rest not in filled]
    return rows
