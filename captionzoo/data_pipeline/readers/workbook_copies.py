"""Writes a grid as .xlsx with new cells. A workbook keeps its sheets and formats, and no cell is a formula."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter

from captionzoo.data_pipeline.readers.table import Grid
from captionzoo.data_pipeline.readers.workbooks import WITH_FORMATS, reading_with_openpyxl


def write_workbook(
    table: Grid, out: Path, columns_after: Callable[[int], list[int]], added: Mapping[int, Sequence[Any]]
) -> None:
    """`columns_after` tells where the added cells go, given how many columns are in use."""
    workbook = _with_values(table.path) if table.path.suffix.lower() in WITH_FORMATS else _from_cells(table)
    sheet = workbook[table.sheet] if table.sheet else workbook.active
    merged = (block.max_col for block in sheet.merged_cells.ranges)
    filled = (cell.column for cell in _stored_cells(sheet) if cell.value is not None)
    columns = columns_after(max(len(table.keys), *merged, *filled))
    for number, cells in added.items():
        for column, value in zip(columns, cells, strict=True):
            _put(sheet.cell(number, column + 1), value)
    content = io.BytesIO()
    _WriterInMemory(workbook, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED)).save()
    out.write_bytes(content.getvalue())


class _WriterInMemory(ExcelWriter):
    """openpyxl passes each sheet through a temporary file, and on a full disk leaves writers that fail at exit."""

    def write_worksheet(self, sheet: Any) -> None:
        sheet._drawing = SpreadsheetDrawing()
        sheet._drawing.charts = sheet._charts
        sheet._drawing.images = sheet._images
        writer = WorksheetWriter(sheet, io.BytesIO())
        writer.write()
        sheet._rels = writer._rels
        self._archive.writestr(sheet.path[1:], writer.read())
        self.manifest.append(sheet)


def _stored_cells(sheet: Any) -> Iterator[Any]:
    """Iterating over the sheet would make every cell up to the last one that has a colour."""
    return iter(sheet._cells.values())


def _with_values(path: Path) -> Any:
    with reading_with_openpyxl(path):
        workbook = openpyxl.load_workbook(path)
        formulas = [cell for sheet in workbook.worksheets for cell in _stored_cells(sheet) if cell.data_type == "f"]
        values = openpyxl.load_workbook(path, data_only=True) if formulas else workbook
    for cell in formulas:
        value = values[cell.parent.title][cell.coordinate].value
        _put(cell, getattr(cell.value, "text", str(cell.value)) if value is None else value)
    return workbook


def _from_cells(table: Grid) -> Any:
    workbook = openpyxl.Workbook()
    workbook.active.title = table.sheet or "Posts"
    for number, cells in enumerate(table.stored(), 1):
        for column, value in enumerate(cells, 1):
            _put(workbook.active.cell(number, column), value)
    return workbook


def _put(cell: Any, value: Any) -> None:
    cell.value = ILLEGAL_CHARACTERS_RE.sub("", value) or None if isinstance(value, str) else value
    if isinstance(cell.value, str):
        cell.data_type = "s"  # or a leading "=" makes it a formula
