"""CSV, TSV and their kin."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from captionzoo.data_pipeline.readers.columns import Column
from captionzoo.data_pipeline.readers.table import HEADER_WITHIN_ROWS, Grid, grid, header_of
from captionzoo.data_pipeline.readers.text import encoding_of, read_lines

DELIMITERS = ",\t;|"
_NO_DELIMITER = "\uffff"


def open_delimited(path: Path, columns: Mapping[str, Column], encoding: str | None) -> Grid:
    """The separator is the one under which the wanted columns appear, and most rows are as wide as the header."""
    encoding = encoding or encoding_of(path)
    top = list(itertools.islice(read_lines(path, encoding), HEADER_WITHIN_ROWS))
    grids = {mark: list(_split_lines(top, mark)) for mark in DELIMITERS}
    headers = {mark: header_of(rows, columns) for mark, rows in grids.items()}

    def misfit(mark: str) -> tuple[int, ...]:
        width = len(headers[mark].names)
        rows_as_wide = sum(len(cells) == width > 1 for cells in grids[mark])
        is_named = headers[mark].written and not headers[mark]._replace(samples=()).missing(columns)
        return len(headers[mark].missing(columns)), not is_named, -rows_as_wide, -width

    mark = min(DELIMITERS, key=misfit)
    parting = mark if len(headers[mark].names) > 1 else _NO_DELIMITER  # in one column, a comma is part of the text
    return grid(path, lambda: _split_lines(read_lines(path, encoding), parting), headers[mark], delimiter=mark)


def _split_lines(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Parses as CSV, except that a line whose quotes do not pair up is split as it stands and swallows no others."""
    source = iter(lines)
    given_back = deque[str]()
    space_before_quote = re.compile(f'(?:^|{re.escape(delimiter)}) +"')

    def remaining(taken: list[str]) -> Iterator[str]:
        while (line := given_back.popleft() if given_back else next(source, None)) is not None:
            taken.append(line)
            yield line

    while (line := given_back.popleft() if given_back else next(source, None)) is not None:
        if '"' in line:
            taken: list[str] = []
            record = itertools.chain([line], remaining(taken))
            spaced = bool(space_before_quote.search(line))
            try:
                yield next(csv.reader(record, delimiter=delimiter, skipinitialspace=spaced, strict=True))
                continue
            except csv.Error:
                given_back.extendleft(reversed(taken))
        yield line.rstrip("\n").split(delimiter) if line != "\n" else []
