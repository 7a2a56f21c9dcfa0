"""Reads named columns from CSV, TSV, spreadsheets and JSON, as text exactly as typed."""

import csv
import io
import itertools
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import chardet
from python_calamine import CalamineError, CalamineWorkbook

from captionzoo.errors import UsageError, UserError, unknown_name

SPREADSHEET_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json"})
TABLE_SUFFIXES = SPREADSHEET_SUFFIXES | JSON_SUFFIXES | {".csv", ".tsv", ".tab", ".txt"}
DELIMITERS = ",\t;|"
HEADER_WITHIN_ROWS = 50
_NO_DELIMITER = "\uffff"

Cells = list[str]
# Names the columns from a row of data: None for a row that is not data, [] for one that does not tell.
HeaderGuess = Callable[[Cells], Cells | None]


@dataclass(frozen=True)
class Column:
    """A wanted column. Names match whatever their case, spaces and punctuation."""

    names: Sequence[str]
    option: str  # the command-line option that sets `chosen`
    chosen: str | Sequence[str] | None = None  # names or numbers from 1; several give a row each
    required: bool = True
    last_resorts: Sequence[str] = ()  # count only where none of `names` is there

    @property
    def choices(self) -> list[str]:
        return [self.chosen] if isinstance(self.chosen, str) else list(self.chosen or ())

    def positions(self, header: Cells) -> list[int]:
        keys = [_key(name) for name in header]
        for names in [self.choices] if self.choices else [self.names, self.last_resorts]:
            wanted = set(map(_key, names)) - {""}
            if found := [position for position, key in enumerate(keys) if key in wanted]:
                return found if wanted <= set(keys) or not self.choices else []
        return [int(choice) - 1 for choice in self.choices if choice.isdecimal() and 0 < int(choice) <= len(header)]


class Row(NamedTuple):
    number: int  # as a spreadsheet counts, or the line of a JSON lines file
    place: str  # such as "captions.csv row 14"
    values: dict[str, str]  # by the caller's keys; "" for an empty cell or an absent optional column
    problem: str | None = None


class MissingColumnError(UserError):
    """The file is not a table of the wanted kind."""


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


def read_text(path: Path, encoding: str | None = None) -> str:
    return "".join(read_lines(path, encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    try:
        with _open_text(path, encoding) as lines:
            yield lines.readline().removeprefix("\ufeff")
            yield from lines
    except UnicodeError as error:
        raise UserError(f"{path} cannot be read as text ({error}). Save it as UTF-8, or pass --encoding.") from error
    except LookupError as error:
        raise UsageError(f'--encoding: "{encoding}" is unknown. Try utf-8, utf-16 or windows-1252.') from error


def _open_text(path: Path, encoding: str | None) -> TextIO:
    if not encoding:
        content = path.read_bytes()
        era = chardet.EncodingEra.MODERN_WEB  # with DOS and Mac code pages to choose from, it often picks one wrongly
        encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1, prefer_superset=True)[
            "encoding"
        ]
    if not encoding:
        raise MissingColumnError(f"{path} is not a text file. Save the table as CSV, .xlsx or JSON lines.")
    return path.open(encoding=encoding)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # a spreadsheet holds the id 17 as 17.0
        return str(int(value))
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value).strip()


def _missing(header: Cells, columns: Mapping[str, Column]) -> list[str]:
    return [
        key for key, column in columns.items() if (column.required or column.choices) and not column.positions(header)
    ]


def _positions(path: Path, header: Cells, columns: Mapping[str, Column]) -> dict[str, list[int]]:
    if missing := _missing(header, columns):
        column = columns[missing[0]]
        wanted = " or ".join(f'"{name}"' for name in column.choices or column.names[:3])
        seen = ", ".join(f'"{name[:40]}"' for name in header[:12] if name) or "nothing"
        raise MissingColumnError(
            f"{path} has no {missing[0]} column ({wanted}); its header holds {seen}. "
            f"Pass {column.option} with the column's name, or with its number if there is no header."
        )
    positions = {key: column.positions(header) for key, column in columns.items()}
    taken = {position for key, column in columns.items() if column.choices for position in positions[key]}
    for key, column in columns.items():
        if not column.choices and len(positions[key]) > 1:
            positions[key] = [position for position in positions[key] if position not in taken]
        if len(positions[key]) > max(1, len(column.choices)):
            rivals = " and ".join(f'"{header[position]}" (column {position + 1})' for position in positions[key])
            raise UserError(f"{path}: {rivals} could each be the {key} column. Choose with {column.option}.")
    return positions


class _Header(NamedTuple):
    missing: int  # wanted columns that it lacks
    cells: Cells
    rows_above: int
    written: bool  # False where the columns go by number or by guess, and this row is already data


def _find_header(top: list[Cells], columns: Mapping[str, Column], guess_header: HeaderGuess | None) -> _Header:
    """The first row that has every wanted column, or else the nearest miss, for the error message."""
    candidates = [_Header(len(columns) + 1, [], 0, False)]
    for index, cells in enumerate(top):
        if not any(cells):
            continue
        guessed = guess_header(cells) if guess_header else None
        if guessed and not _missing(guessed, columns):
            return _Header(0, guessed, index, False)
        header = _Header(len(_missing(cells, columns)), cells, index, _names_a_column(cells, columns))
        if not header.missing:
            return header
        candidates.append(header)
        if guessed is not None:
            break  # a header further down would leave this row out
    return min(candidates, key=_nearness)


def _names_a_column(cells: Cells, columns: Mapping[str, Column]) -> bool:
    names = {_key(name) for column in columns.values() for name in (*column.names, *column.last_resorts)}
    names |= {_key(name) for column in columns.values() for name in column.choices if not name.isdecimal()}
    return any(_key(cell) in names for cell in cells)


def _nearness(header: _Header) -> tuple[int, int]:
    return header.missing, -min(2, sum(map(bool, header.cells)))  # a title has one cell


def _rows_under(
    path: Path, header: _Header, grid: Iterable[Cells], columns: Mapping[str, Column], width: int | None = None
) -> Iterator[Row]:
    positions = _positions(path, header.cells, columns)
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
    for values in itertools.product(*([*filter(None, found)] or [""] for found in options.values())):
        yield Row(number, place, dict(zip(options, values, strict=True)), problem)


def _spreadsheet_rows(
    path: Path, columns: Mapping[str, Column], sheet: str | None, guess_header: HeaderGuess | None
) -> Iterator[Row]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as workbook:
            if sheet and sheet not in workbook.sheet_names:
                raise unknown_name("--sheet", sheet, workbook.sheet_names)
            grids = {
                name: [
                    list(map(_text, cells))
                    for cells in workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                        skip_empty_area=False
                    )
                ]
                for name in ([sheet] if sheet else workbook.sheet_names)
            }
    except CalamineError as error:
        raise UserError(f"{path} is not a readable spreadsheet ({error}). Save it again as .xlsx or CSV.") from error
    headers = {name: _find_header(grid[:HEADER_WITHIN_ROWS], columns, guess_header) for name, grid in grids.items()}
    fitting = [name for name, header in headers.items() if not header.missing]
    if len(fitting) > 1:
        raise UserError(f"{path}: the sheets {', '.join(fitting)} each hold such a table. Choose with --sheet.")
    name = min(headers, key=lambda name: _nearness(headers[name]))
    return _rows_under(path, headers[name], grids[name], columns)


def _delimited_rows(
    path: Path, columns: Mapping[str, Column], encoding: str | None, guess_header: HeaderGuess | None
) -> Iterator[Row]:
    lines = read_lines(path, encoding)
    top = list(itertools.islice(lines, HEADER_WITHIN_ROWS))
    grids = {mark: list(_split_lines(top, mark)) for mark in DELIMITERS}
    headers = {mark: _find_header(grid, columns, guess_header) for mark, grid in grids.items()}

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
        raise MissingColumnError(
            f"{path} is not valid JSON lines or a JSON array: it has no objects with named values."
        )
    names = {key: [header[position] for position in found] for key, found in _positions(path, header, columns).items()}
    for unit, number, entry in itertools.chain(top, entries):
        if not isinstance(entry, dict):
            yield from _combinations(
                path, unit, number, {key: [] for key in names}, "not a JSON object. Mend the line."
            )
            continue
        found = {key: [item for name in names[key] for item in _as_list(entry.get(name))] for key in names}
        nested = any(isinstance(item, dict | list) for items in found.values() for item in items)
        options = {key: list(map(_text, items)) for key, items in found.items()}
        yield from _combinations(
            path, unit, number, options, "a nested value stands where text should." if nested else None
        )


def _json_entries(path: Path, encoding: str | None) -> Iterator[tuple[str, int, Any]]:
    """The items of one JSON array, or else a value for each line; None for a line that is not JSON."""
    parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False).decode
    lines = read_lines(path, encoding)
    first = True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if first and line.lstrip().startswith("["):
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
