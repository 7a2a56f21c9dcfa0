"""Finds a table's header, and the wanted columns in it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.errors import UserError

Samples = Sequence[Sequence[Any]]  # for each column, its filled cells in the first rows
NAMES_SHOWN = 30


class MissingColumnError(UserError):
    """The file is not a table of the wanted kind."""


@dataclass(frozen=True)
class Column:
    """A wanted column. Names match whatever their case, spaces and punctuation, and a dotted path by its ending."""

    names: Sequence[str]
    option: str = "the header, by renaming one"  # or the command-line option that sets `chosen`
    chosen: str | Sequence[str] | None = None  # names or numbers from 1; several give a row each
    required: bool = True
    last_resorts: Sequence[str] = ()  # count only where none of `names` is there
    nested: bool = False  # an optional column is looked for inside a row's objects too
    printed_lists: bool = False  # a cell such as "['a', 'b']" holds several values

    @property
    def choices(self) -> list[str]:
        """What the user chose, as a list."""
        return [self.chosen] if isinstance(self.chosen, str) else list(self.chosen or ())

    def positions(self, header: Sequence[str], samples: Samples = ()) -> list[int]:
        """Every column that fits. More than were chosen are rivals."""
        if not self.choices:
            return self.unchosen(header, samples)
        named = [_shallowest(_depths([choice], header)) for choice in self.choices]
        if all(named):
            return sorted({position for positions in named for position in positions})
        return [int(choice) - 1 for choice in self.choices if choice.isdecimal() and 0 < int(choice) <= len(header)]

    def unchosen(self, header: Sequence[str], samples: Samples) -> list[int]:
        """Goes by name. A subclass may let the content decide."""
        usual = self.named(self.names, header)
        weak = self.named(self.last_resorts, header)
        if usual and (not weak or _dots(header[usual[0]]) <= _dots(header[weak[0]])):
            return usual
        # Beside "caption_en", "title" is no safe guess.
        likelier = [name for at, name in enumerate(header) if _key(self.names[0]) in _key(name) and at not in weak]
        return [] if weak and any(_dots(name) <= _dots(header[weak[0]]) for name in likelier) else weak

    def named(self, names: Sequence[str], header: Sequence[str]) -> list[int]:
        """The least deeply nested columns that have one of these names."""
        depths = _depths(names, header)
        if not (self.required or self.nested):
            wrappers = min(map(_dots, header), default=0)  # keys that every column lies under
            depths = {position: depth for position, depth in depths.items() if depth <= wrappers}
        return _shallowest(depths)

    def is_data(self, cell: str) -> bool:
        """Whether this cell shows that its row is no header."""
        return False


class Header(NamedTuple):
    """A table's columns, and where its rows begin."""

    names: list[str]  # empty texts where the table has no header
    samples: Samples = ()
    rows_above: int = 0
    written: bool = True

    def missing(self, columns: Mapping[str, Column]) -> list[str]:
        """The keys of the required or chosen columns that it lacks."""
        needed = {key: column for key, column in columns.items() if column.required or column.choices}
        return [key for key, column in needed.items() if not column.positions(self.names, self.samples)]

    def misfit(self, columns: Mapping[str, Column]) -> tuple[int, int]:
        """Lowest for the likeliest header. A title has one cell."""
        return len(self.missing(columns)), -min(2, sum(map(bool, self.names)))

    def label(self, position: int) -> str:
        """A column as a message names it."""
        return f'"{self.names[position]}"' if self.names[position] else f"column {position + 1}"


def find_header(top: list[list[str]], columns: Mapping[str, Column]) -> Header:
    """The first row that names every wanted column; else what the content tells; else the nearest miss."""
    candidates: list[Header] = []
    for index, cells in enumerate(top):
        if not any(cells):
            continue
        is_data = any(column.is_data(cell) for column in columns.values() for cell in cells)
        header = Header(cells, (), index)
        if not header.missing(columns):
            if _names_a_column(cells, columns):
                return header._replace(samples=_samples(top[index + 1 :], len(cells)))
            is_data = True  # the columns go by number
            candidates.clear()
        if is_data:  # a header further down would leave this row out
            if candidates and sum(map(bool, candidates[-1].names)) > 1:
                return candidates[-1]._replace(samples=_samples(top[index:], len(candidates[-1].names)))
            return Header([""] * len(cells), _samples(top[index:], len(cells)), index, written=False)
        candidates.append(header)
    return min(candidates, key=lambda header: header.misfit(columns), default=Header([]))


def column_positions(path: Path, header: Header, columns: Mapping[str, Column]) -> dict[str, list[int]]:
    """Where each wanted column is. One that is absent, or has a rival, stops with the option that settles it."""
    if missing := header.missing(columns):
        column = columns[missing[0]]
        wanted = " or ".join(f'"{name}"' for name in column.choices or column.names[:3])
        seen = ", ".join(f'"{name[:60]}"' for name in header.names[:NAMES_SHOWN] if name) or "nothing"
        holds = f"its header holds {seen}" if header.written else "it has no header"
        raise MissingColumnError(
            f"{path} has no {missing[0]} column ({wanted}); {holds}. "
            f"Pass {column.option} with the column's name, or with its number if there is no header."
        )
    positions = {key: column.positions(header.names, header.samples) for key, column in columns.items()}
    taken = {position for key, column in columns.items() if column.choices for position in positions[key]}
    for key, column in columns.items():
        if not column.choices and len(positions[key]) > 1:
            positions[key] = [position for position in positions[key] if position not in taken]
        if len(positions[key]) > max(1, len(column.choices)):
            rivals = " and ".join(f'"{header.names[position]}" (column {position + 1})' for position in positions[key])
            raise UserError(f"{path}: {rivals} could each be the {key} column. Choose with {column.option}.")
    return positions


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _dots(name: str) -> int:
    return 0 if " " in name else name.count(".")


def _depths(names: Iterable[str], header: Sequence[str]) -> dict[int, int]:
    """For each column whose path ends in one of the names, how many keys come before."""
    wanted = set(map(_key, names))
    return {
        position: depth
        for position, name in enumerate(header)
        for depth in range(_dots(name), -1, -1)
        if name and _key(name.split(".", depth)[-1]) in wanted
    }


def _shallowest(depths: dict[int, int]) -> list[int]:
    return [position for position, depth in depths.items() if depth == min(depths.values())]


def _names_a_column(cells: list[str], columns: Mapping[str, Column]) -> bool:
    names = [name for column in columns.values() for name in (*column.names, *column.last_resorts, *column.choices)]
    return bool(_depths((name for name in names if not name.isdecimal()), cells))


def _samples(rows: list[list[str]], width: int) -> Samples:
    return [[cells[at] for cells in rows if at < len(cells) and cells[at]] for at in range(width)]
