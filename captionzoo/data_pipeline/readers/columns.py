"""Finds a table's header, and the wanted columns in it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from captionzoo.errors import UserError

Cells = list[str]
# Names the columns from a row of data: None for a row that is not data, [] for one that does not tell.
HeaderGuess = Callable[[Cells], Cells | None]


class MissingColumnError(UserError):
    """The file is not a table of the wanted kind."""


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
        if self.choices:
            wanted = set(map(_key, self.choices))
            if wanted <= set(keys):
                return [position for position, key in enumerate(keys) if key in wanted]
            return [int(choice) - 1 for choice in self.choices if choice.isdecimal() and 0 < int(choice) <= len(keys)]
        wanted = set(map(_key, self.names))
        if wanted.isdisjoint(keys):
            wanted = set(map(_key, self.last_resorts))
            if any(_key(self.names[0]) in key for key in set(keys) - wanted):
                return []  # beside "caption_en", "title" is no safe guess
        return [position for position, key in enumerate(keys) if key in wanted]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _missing(header: Cells, columns: Mapping[str, Column]) -> list[str]:
    return [
        key for key, column in columns.items() if (column.required or column.choices) and not column.positions(header)
    ]


def column_positions(path: Path, header: Cells, columns: Mapping[str, Column]) -> dict[str, list[int]]:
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


class Header(NamedTuple):
    missing: int  # wanted columns that it lacks
    cells: Cells
    rows_above: int
    written: bool  # False where the columns go by number or by guess, and this row is already data


def find_header(top: list[Cells], columns: Mapping[str, Column], guess_header: HeaderGuess | None) -> Header:
    """The first row that has every wanted column, or else the nearest miss, for the error message."""
    candidates = [Header(len(columns) + 1, [], 0, False)]
    for index, cells in enumerate(top):
        if not any(cells):
            continue
        guessed = guess_header(cells) if guess_header else None
        if guessed and not _missing(guessed, columns):
            return Header(0, guessed, index, False)
        header = Header(len(_missing(cells, columns)), cells, index, _names_a_column(cells, columns))
        if not header.missing:
            return header
        candidates.append(header)
        if guessed is not None:
            break  # a header further down would leave this row out
    return min(candidates, key=nearness)


def _names_a_column(cells: Cells, columns: Mapping[str, Column]) -> bool:
    names = {_key(name) for column in columns.values() for name in (*column.names, *column.last_resorts)}
    names |= {_key(name) for column in columns.values() for name in column.choices if not name.isdecimal()}
    return any(_key(cell) in names for cell in cells)


def nearness(header: Header) -> tuple[int, int]:
    return header.missing, -min(2, sum(map(bool, header.cells)))  # a title has one cell
