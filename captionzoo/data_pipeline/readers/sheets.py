"""Tables that are read whole, and written again with the user's cells as they were and new columns beside them."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.data_pipeline.readers.cells import as_text_cell
from captionzoo.data_pipeline.readers.columns import Column
from captionzoo.data_pipeline.readers.parquet import explaining_damage
from captionzoo.data_pipeline.readers.table import Grid, Objects
from captionzoo.data_pipeline.readers.tables import JSON_SUFFIXES, open_table
from captionzoo.errors import UsageError, UserError

MAX_BYTES = 50_000_000
Additions = Mapping[int, Sequence[Any]]  # the new cells, by row number


class Line(NamedTuple):
    """One row of a sheet."""

    number: int  # as a spreadsheet counts
    cells: Sequence[Any]  # under the header's names
    problem: str | None = None


class Sheet:
    """The header is the first row that has the `wanted` column. If that goes by number, any of `others` shows one."""

    def __init__(
        self, path: Path, wanted: Column, encoding: str | None, sheet: str | None, others: Sequence[str] = ()
    ) -> None:
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it.")
        self.path = path
        self._table = open_table(path, {"wanted": wanted, "other": Column(others, required=False)}, encoding, sheet)
        self._lines = list(self._table.lines())
        self.names = self._table.header.names

    def lines(self) -> Iterator[Line]:
        """The rows under the header."""
        return (Line(line.number, self._table.cells(line), line.problem) for line in self._lines)

    def check_output(self, out: Path) -> None:
        """Refuses a format that could not hold this table."""
        own = self.path.suffix.lower()
        if isinstance(self._table, Grid):
            suffixes = {".xlsx", own} if self._table.delimiter else {".xlsx"}
        else:
            suffixes = {own} if own == ".parquet" else {own if own in JSON_SUFFIXES else ".json", ".jsonl"}
        if out.suffix.lower() not in suffixes:
            raise UsageError(f"For {self.path.name}, --out must end in {' or '.join(sorted(suffixes))}.")

    def write(self, out: Path, names: Sequence[str], additions: Additions) -> None:
        """A column that already has one of the `names` is replaced."""
        if isinstance(self._table, Grid):
            self._write_grid(self._table, out, names, additions)
        elif out.suffix.lower() == ".parquet":
            self._write_parquet(out, names, additions)
        else:
            self._write_json(out, names, additions)

    def _write_grid(self, table: Grid, out: Path, names: Sequence[str], additions: Additions) -> None:
        rows = [list(cells) for cells in table.stored()]
        added = {
            number: ["\n".join(cell) if isinstance(cell, list) else cell or "" for cell in cells]
            for number, cells in additions.items()
        }
        if table.header.written:
            added[table.header.rows_above + 1] = list(names)

        def columns_after(width: int) -> list[int]:
            free = iter(range(width, width + len(names)))
            return [self.names.index(name) if name in self.names else next(free) for name in names]

        if out.suffix.lower() == ".xlsx":
            from captionzoo.data_pipeline.readers.workbook_copies import write_workbook

            write_workbook(table, out, columns_after, added)
            return
        columns = columns_after(max(map(len, rows[table.header.rows_above :])))
        for number, cells in added.items():
            rows[number - 1] += [""] * (max(columns) + 1 - len(rows[number - 1]))
            for column, cell in zip(columns, cells, strict=True):
                rows[number - 1][column] = cell
        source, text = self.path.read_bytes(), io.StringIO(newline="")
        writer = csv.writer(text, delimiter=table.delimiter or ",", lineterminator="\r\n" if b"\r" in source else "\n")
        writer.writerows(map(as_text_cell, cells) for cells in rows)
        out.write_bytes(text.getvalue().encode(_encoding_for_excel(source, text.getvalue())))

    def _write_json(self, out: Path, names: Sequence[str], additions: Additions) -> None:
        rows = []
        for line in self._lines:
            rows.append(line.content if isinstance(line.content, dict) else {"unread": line.content})
            for name, value in zip(names, additions[line.number], strict=True):
                rows[-1].pop(name, None)
                if value is not None:
                    rows[-1][name] = value
        texts = [json.dumps(row, ensure_ascii=False, default=str) for row in rows]
        document = self._table.document if isinstance(self._table, Objects) else None
        if document is None or out.suffix.lower() == ".jsonl":
            text = "\n".join(texts)
        elif isinstance(document, list) or rows[0].keys() >= {"key", "value"}:
            text = "[\n" + ",\n".join(texts) + "\n]"
        else:  # the rows are parts of it
            text = json.dumps(document, ensure_ascii=False, indent=1)
        text = re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)  # line ends to some readers
        out.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")

    def _write_parquet(self, out: Path, names: Sequence[str], additions: Additions) -> None:
        import pyarrow
        from pyarrow import parquet

        with explaining_damage(self.path):
            table = parquet.read_table(self.path)
        table = table.drop_columns([name for name in names if name in table.column_names])
        for at, name in enumerate(names):
            table = table.append_column(name, pyarrow.array([additions[line.number][at] for line in self._lines]))
        with out.open("wb") as stream:
            parquet.write_table(table, stream)


def _encoding_for_excel(source: bytes, text: str) -> str:
    """Excel takes a file without a byte-order mark for a code page, which has no emoji."""
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "ascii" if text.isascii() and not source.startswith(codecs.BOM_UTF8) else "utf-8-sig"
