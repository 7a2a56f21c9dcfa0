"""Reads named columns from CSV, TSV, spreadsheets and JSON, as text exactly as typed."""

import csv
import io
import itertools
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from captionzoo.data_pipeline.readers.columns import (
    Cells,
    Column,
    Header,
    HeaderGuess,
    MissingColumnError,
    column_positions,
    find_header,
    nearness,
)
from captionzoo.data_pipeline.readers.text import read_lines, within_limit
from captionzoo.errors import UserError, unknown_name

SPREADSHEET_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json"})
TABLE_SUFFIXES = SPREADSHEET_SUFFIXES | JSON_SUFFIXES | {".csv", ".tsv", ".tab", ".txt"}
DELIMITERS = ",\t;|"
HEADER_WITHIN_ROWS = 50
_NO_DELIMITER = "\uffff"


class Row(NamedTuple):
    number: int  # as a spreadsheet counts, or the line of a JSON lines file
    place: str  # such as "captions.csv row 14"
    values: dict[str, str]  # by the caller's keys; "" for an empty cell or an absent optional column
    problem: str | None = None


def read_table(
    path: Path,
    columns: Mapping[str, Column],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    keep_broken: bool = False,
    guess_header: HeaderGuess | None = None,
) -> Iterator[Row]:
    """Yields the rows under the header, which may follow title rows. Empty rows are not rows.

    A row that cannot be parsed raises, or with `keep_broken` comes with its `problem`. `guess_header` may name the
    columns of a table that has no header, from its first row.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise MissingColumnError(f"{path} is empty.")
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        rows = _spreadsheet_rows(path, columns, sheet, guess_header)
    elif path.suffix.lower() in JSON_SUFFIXES:
        rows = _json_rows(path, columns, encoding)
    else:
        rows = _delimited_rows(path, columns, encoding, guess_header)
    for row in rows:
        if row.problem and not keep_broken:
            raise UserError(f"{row.place}: {row.problem}")
        yield row


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # a spreadsheet holds the id 17 as 17.0
        return str(int(value))
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value).strip()


def _rows_under(
    path: Path, header: Header, grid: Iterable[Cells], columns: Mapping[str, Column], width: int | None = None
) -> Iterator[Row]:
    positions = column_positions(path, header.cells, columns)
    for number, cells in itertools.islice(enumerate(grid, 1), header.rows_above + header.written, None):
        if not any(cells) or (header.written and len(cells) > 1 and cells == header.cells):
            continue  # files joined end to end repeat their header
        problem = None
        if width and any(cells[width:]):
            problem = f"{len(cells)} cells under a header of {width}. Put text that holds the separator in quotes."
        cells += [""] * (len(header.cells) - len(cells))
        options = {key: [cells[position] for position in found] for key, found in positions.items()}
        yield from _combinations(path, "row", number, options, problem)


def _combinations(
    path: Path, unit: str, number: int, options: dict[str, list[str]], problem: str | None = None
) -> Iterator[Row]:
    place = f"{path.name} {unit} {number}"
    choices = [[*filter(None, found)] or [""] for found in options.values()]
    if sum(len(choice) > 1 for choice in choices) > 1:
        choices, problem = [choice[:1] for choice in choices], "several columns hold lists. Give each pair its own row."
    for values in itertools.product(*choices):
        yield Row(number, place, dict(zip(options, values, strict=True)), problem)


def _spreadsheet_rows(
    path: Path, columns: Mapping[str, Column], sheet: str | None, guess_header: HeaderGuess | None
) -> Iterator[Row]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(within_limit(path).read_bytes())) as workbook:
            if sheet and sheet not in workbook.sheet_names:
                raise unknown_name("--sheet", sheet, workbook.sheet_names)
            grids = {name: _cells_of(workbook, name) for name in ([sheet] if sheet else workbook.sheet_names)}
    except CalamineError as error:
        raise UserError(f"{path} is not a readable spreadsheet ({error}). Save it again as .xlsx or CSV.") from error
    headers = {name: find_header(grid[:HEADER_WITHIN_ROWS], columns, guess_header) for name, grid in grids.items()}
    fitting = [name for name, header in headers.items() if not header.missing]
    if len(fitting) > 1:
        raise UserError(f"{path}: the sheets {', '.join(fitting)} each hold such a table. Choose with --sheet.")
    name = min(headers, key=lambda name: nearness(headers[name]))
    return _rows_under(path, headers[name], grids[name], columns)


def _cells_of(workbook: CalamineWorkbook, name: str) -> list[Cells]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]


def _delimited_rows(
    path: Path, columns: Mapping[str, Column], encoding: str | None, guess_header: HeaderGuess | None
) -> Iterator[Row]:
    lines = read_lines(path, encoding)
    top = list(itertools.islice(lines, HEADER_WITHIN_ROWS))
    grids = {mark: list(_split_lines(top, mark)) for mark in DELIMITERS}
    headers = {mark: find_header(grid, columns, guess_header) for mark, grid in grids.items()}

    def misfit(mark: str) -> tuple[int, ...]:
        width = len(headers[mark].cells)
        rows_as_wide = sum(len(cells) == width > 1 for cells in grids[mark])
        return headers[mark].missing, not headers[mark].written, -rows_as_wide, -width

    mark = min(DELIMITERS, key=misfit)
    width = len(headers[mark].cells)
    # In a table of one column, a comma is part of the text.
    grid = _split_lines(itertools.chain(top, lines), mark if width > 1 else _NO_DELIMITER)
    return _rows_under(path, headers[mark], grid, columns, width)


def _split_lines(lines: Iterable[str], delimiter: str) -> Iterator[Cells]:
    """Parses as CSV, except that a line whose quotes do not pair up is split as it stands and swallows no others."""
    source, taken, given_back = iter(lines), [], deque[str]()

    def feed() -> Iterator[str]:
        while (line := given_back.popleft() if given_back else next(source, None)) is not None:
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                taken.clear()
                yield [cell.strip() for cell in cells]
            return
        except csv.Error:
            yield [cell.strip() for cell in taken[0].split(delimiter)]
            given_back.extendleft(reversed(taken[1:]))
            taken.clear()


def _json_rows(path: Path, columns: Mapping[str, Column], encoding: str | None) -> Iterator[Row]:
    entries = _json_entries(path, encoding)
    top = list(itertools.islice(entries, HEADER_WITHIN_ROWS))
    header = list(dict.fromkeys(name for _, _, entry in top if isinstance(entry, dict) for name in entry))
    if not header:
        raise MissingColumnError(f"{path} is neither JSON lines nor a JSON array of objects.")
    known, positions = set(header), column_positions(path, header, columns)
    for unit, number, entry in itertools.chain(top, entries):
        problem = None
        if not isinstance(entry, dict):
            entry, problem = {}, "not a JSON object. Mend the line."
        if not known.issuperset(entry):  # a key such as "split" may first appear far down
            header += [name for name in entry if name not in known]
            known, positions = set(header), column_positions(path, header, columns)
        found = {key: [item for at in positions[key] for item in _as_list(entry.get(header[at]))] for key in columns}
        if any(isinstance(item, dict | list) for items in found.values() for item in items):
            problem = "a nested value stands where text should."
        yield from _combinations(path, unit, number, {key: list(map(_text, found[key])) for key in found}, problem)


def _json_entries(path: Path, encoding: str | None) -> Iterator[tuple[str, int, Any]]:
    """The items of one JSON array, or else a value for each line; None for a line that is not JSON."""
    parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False).decode
    lines = read_lines(path, encoding)
    first = True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if first and line.lstrip().startswith("["):
            within_limit(path)
            try:
                items = parse("\n" * (number - 1) + line + "".join(lines))
            except (ValueError, RecursionError) as error:
                raise MissingColumnError(f"{path} is not valid JSON ({error}).") from error
            yield from (("item", index, item) for index, item in enumerate(items, 1))
            return
        first = False
        try:
            entry = parse(line)
        except (ValueError, RecursionError):
            entry = None
        yield "line", number, entry


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
