"""Tables of briefs, read so that they can be written again with the user's cells as they were, and new columns."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from captionzoo.data_pipeline.readers import Column, read_lines
from captionzoo.data_pipeline.readers.columns import Header, find_header, nearness
from captionzoo.data_pipeline.readers.tables import DELIMITERS, HEADER_WITHIN_ROWS, JSON_SUFFIXES, SPREADSHEET_SUFFIXES
from captionzoo.errors import UsageError, UserError, unknown_name

MAX_BYTES = 50_000_000
Additions = Mapping[int, Sequence[Any]]  # the new cells, by row number
_FORMULA = re.compile(r"(?![-+][\d.,]*$)\s*[-=+@＝＋－＠]|[\t\r]")


class Line(NamedTuple):
    number: int  # as a spreadsheet counts
    cells: Sequence[Any]  # under the header's names
    problem: str | None = None


@dataclass
class Grid:
    """A spreadsheet or, with a delimiter, a text table."""

    path: Path
    cells: list[list[Any]]
    header: Header
    sheet: str = "Posts"
    delimiter: str | None = None

    @property
    def names(self) -> list[str]:
        return self.header.cells

    def lines(self) -> Iterator[Line]:
        width = len(self.names)
        for number, cells in islice(enumerate(self.cells, 1), self.header.rows_above + 1, None):
            if any(texts := _texts(cells)) and texts != self.names:
                overflow = f"{len(cells)} cells under a header of {width}. Put text that holds the separator in quotes."
                values = [_unguarded(cell) for cell in cells] + [""] * (width - len(cells))
                yield Line(number, values, overflow if any(texts[width:]) else None)

    def check_output(self, out: Path) -> None:
        kinds = {".xlsx", self.path.suffix.lower()} if self.delimiter else {".xlsx"}
        _check_suffix(out, self.path, kinds)

    def write(self, out: Path, names: Sequence[str], additions: Additions) -> None:
        additions = {self.header.rows_above + 1: names} | {
            number: ["\n".join(cell) if isinstance(cell, list) else cell or "" for cell in cells]
            for number, cells in additions.items()
        }
        if out.suffix.lower() == ".xlsx":
            self._write_workbook(out, additions)
            return
        encoding, line_end = _manner(self.path.read_bytes())
        width = max(map(len, self.cells[self.header.rows_above :]))
        with out.open("w", encoding=encoding, newline="") as stream:
            writer = csv.writer(stream, delimiter=self.delimiter or ",", lineterminator=line_end)
            for number, cells in enumerate(self.cells, 1):
                added = [*[""] * (width - len(cells)), *additions[number]] if number in additions else []
                writer.writerow(map(as_text_cell, (*cells, *added)))

    def _write_workbook(self, out: Path, additions: Additions) -> None:
        import openpyxl
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        def put(cell: Any, value: Any) -> None:
            cell.value = ILLEGAL_CHARACTERS_RE.sub("", value) or None if isinstance(value, str) else value
            if isinstance(cell.value, str):
                cell.data_type = "s"  # or a leading "=" makes it a formula

        if self.path.suffix.lower() in (".xlsx", ".xlsm"):
            workbook, values = (openpyxl.load_workbook(self.path, data_only=only) for only in (False, True))
            for cell in (cell for sheet in workbook for row in sheet for cell in row if cell.data_type == "f"):
                value = values[cell.parent.title][cell.coordinate].value
                put(cell, getattr(cell.value, "text", str(cell.value)) if value is None else value)
        else:
            workbook = openpyxl.Workbook()
            workbook.active.title = self.sheet
            for number, cells in enumerate(self.cells, 1):
                for column, value in enumerate(cells, 1):
                    put(workbook.active.cell(number, column), value)
        sheet = workbook[self.sheet]
        merged = (block.max_col for block in sheet.merged_cells.ranges)
        filled = (cell.column for row in sheet for cell in row if cell.value is not None)
        first = max(len(self.names), *merged, *filled) + 1
        for number, added in additions.items():
            for column, value in enumerate(added, first):
                put(sheet.cell(number, column), value)
        workbook.save(out)


@dataclass
class Objects:
    """JSON lines, or a JSON array."""

    path: Path
    items: dict[int, Any]  # by number; a line that is not JSON stays as its text
    is_array: bool

    def __post_init__(self) -> None:
        self.names = list(
            dict.fromkeys(name for item in self.items.values() if isinstance(item, dict) for name in item)
        )

    def lines(self) -> Iterator[Line]:
        for number, item in self.items.items():
            if isinstance(item, dict):
                yield Line(number, [item.get(name) for name in self.names])
            else:
                yield Line(number, [None] * len(self.names), "Not a JSON object. Mend the line.")

    def check_output(self, out: Path) -> None:
        _check_suffix(out, self.path, {self.path.suffix.lower(), ".jsonl"})

    def write(self, out: Path, names: Sequence[str], additions: Additions) -> None:
        texts = []
        for number, item in self.items.items():
            added = {name: value for name, value in zip(names, additions[number], strict=True) if value is not None}
            texts.append(json.dumps((item if isinstance(item, dict) else {"unread": item}) | added, ensure_ascii=False))
        text = "[\n" + ",\n".join(texts) + "\n]" if self.is_array and out.suffix != ".jsonl" else "\n".join(texts)
        text = re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)  # line ends to some readers
        out.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def as_text_cell(cell: str) -> str:
    """For a text table: a leading apostrophe stops a spreadsheet from taking the cell for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def open_table(path: Path, wanted: Column, encoding: str | None, sheet: str | None) -> Grid | Objects:
    """The header is the first row that has the `wanted` column."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise UserError(f"{path} is empty.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it.")
    if path.suffix.lower() in JSON_SUFFIXES:
        return _open_json(path, list(read_lines(path, encoding)))
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        return _open_spreadsheet(path, wanted, sheet)
    lines = list(read_lines(path, encoding))
    headers = {mark: _header(list(_records(lines[:HEADER_WITHIN_ROWS], mark)), wanted) for mark in DELIMITERS}
    mark = min(DELIMITERS, key=lambda mark: (headers[mark].missing, -len(headers[mark].cells)))
    spaced = any(f"{mark} {name}" in line for line in lines[:HEADER_WITHIN_ROWS] for name in headers[mark].cells[1:2])
    cells = list(_records(lines, mark, spaced))
    return Grid(path, cells, _header(cells, wanted), delimiter=mark)


def _open_spreadsheet(path: Path, wanted: Column, sheet: str | None) -> Grid:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as workbook:
            if sheet and sheet not in workbook.sheet_names:
                raise unknown_name("--sheet", sheet, workbook.sheet_names)
            names = [sheet] if sheet else workbook.sheet_names
            opened = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            sheets = {each.name: each.to_python(skip_empty_area=False) for each in opened}
    except CalamineError as error:
        raise UserError(f"{path} cannot be opened ({error}). Save it again as .xlsx or CSV.") from error
    grids = [Grid(path, cells, _header(cells, wanted), name) for name, cells in sheets.items()]
    if len(fitting := [grid.sheet for grid in grids if not grid.header.missing]) > 1:
        raise UserError(f"{path}: the sheets {', '.join(fitting)} each hold briefs. Choose with --sheet.")
    return min(grids, key=lambda grid: nearness(grid.header))


def _open_json(path: Path, lines: list[str]) -> Objects:
    def parsed(text: str) -> Any:
        try:
            return json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return text.strip()

    if isinstance(everything := parsed("".join(lines)), list | dict):
        is_array = isinstance(everything, list)
        return Objects(path, dict(enumerate(everything if is_array else [everything], 1)), is_array)
    return Objects(path, {number: parsed(line) for number, line in enumerate(lines, 1) if line.strip()}, False)


def _records(lines: list[str], delimiter: str, spaced: bool = False) -> Iterator[list[str]]:
    """A line whose quotes do not pair up is split as it stands, so that it swallows no others."""
    at = 0
    while at < len(lines):
        rest = (lines[index] for index in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        try:
            yield next(reader)
            at += reader.line_num
        except csv.Error:
            yield lines[at].rstrip("\n").split(delimiter)
            at += 1


def _header(cells: list[list[Any]], wanted: Column) -> Header:
    return find_header([_texts(row) for row in cells[:HEADER_WITHIN_ROWS]], {"wanted": wanted}, None)


def _texts(cells: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in cells]


def _unguarded(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _manner(content: bytes) -> tuple[str, str]:
    """The encoding and line end to write. A code page has no emoji, so it becomes the UTF-8 that Excel recognises."""
    line_end = "\r\n" if b"\r" in content else "\n"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16", line_end
    is_utf8 = content.decode(errors="replace").encode() == content
    return "utf-8" if is_utf8 and not content.startswith(codecs.BOM_UTF8) else "utf-8-sig", line_end


def _check_suffix(out: Path, source: Path, suffixes: set[str]) -> None:
    if out.suffix.lower() not in suffixes:
        raise UsageError(f"For {source.name}, --out must end in {' or '.join(sorted(suffixes))}.")
