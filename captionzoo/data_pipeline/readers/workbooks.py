"""Spreadsheets, with each cell as the sheet shows it."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from captionzoo.data_pipeline.readers.columns import Column
from captionzoo.data_pipeline.readers.number_formats import shown
from captionzoo.data_pipeline.readers.table import Grid, choose_sheet, grid, header_of
from captionzoo.data_pipeline.readers.text import within_limit
from captionzoo.errors import UserError

WITH_FORMATS = (".xlsx", ".xlsm")  # from other workbooks, only values can be had
_A_NUMBER_FORMAT = re.compile(rb'numFmtId="(?!0"|49")')  # other than General and Text

Rows = list[list[Any]]


def open_workbook(path: Path, columns: Mapping[str, Column], sheet: str | None) -> Grid:
    """A number or date whose look cannot be worked out stays a float or a date."""
    content = within_limit(path).read_bytes()
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = [sheet] if sheet in workbook.sheet_names else workbook.sheet_names
            sheets = {name: _values(workbook, name) for name in names}
    except CalamineError as error:
        raise _unreadable(path, error) from error
    grids = {name: grid(path, rows.__iter__, header_of(rows, columns), name) for name, rows in sheets.items()}
    name = choose_sheet(list(grids.values()), columns, sheet).sheet
    if path.suffix.lower() in WITH_FORMATS:
        with reading_with_openpyxl(path):
            _show(sheets[name], _number_formats(content, name, sheets[name]))
    return grid(path, sheets[name].__iter__, header_of(sheets[name], columns), name)


@contextmanager
def reading_with_openpyxl(path: Path) -> Iterator[None]:
    """It warns of each feature that it does not know, and fails in many ways on a workbook that it cannot parse."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Exception as error:
            raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is not a readable spreadsheet ({error}). Save it again as .xlsx or CSV.")


def _values(workbook: CalamineWorkbook, name: str) -> Rows:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return [
        [cell.value if isinstance(cell, CellError) else cell for cell in cells] if cells.count("") < len(cells) else []
        for cells in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]


def _number_formats(content: bytes, name: str, rows: Rows) -> dict[tuple[int, int], str]:
    """By row and column from 0. openpyxl is slow, so it runs only if a cell could look other than its value."""
    filled = [at for at, cells in enumerate(rows) if not all(isinstance(cell, str) for cell in cells)]
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        styles = b"".join(archive.read(part) for part in archive.namelist() if part.endswith("styles.xml"))
    if not filled or not _A_NUMBER_FORMAT.search(styles):
        return {}
    import openpyxl

    with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as workbook:
        return {
            (cell.row - 1, cell.column - 1): cell.number_format
            for cells in workbook[name].iter_rows(max_row=filled[-1] + 1, max_col=max(map(len, rows)))
            for cell in cells
            if cell.value is not None and cell.data_type in "nd"
        }


def _show(rows: Rows, formats: dict[tuple[int, int], str]) -> None:
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            if not isinstance(value, str):
                cells[column] = shown(value, formats.get((row, column), "General"))
