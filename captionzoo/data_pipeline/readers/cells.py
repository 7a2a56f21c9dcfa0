"""What a table's cell says, however a spreadsheet or pandas has stored it."""

import ast
import re
from contextlib import suppress
from typing import Any

from captionzoo.errors import UserError

_NOTHING = {"", "-", "–", "n/a", "#n/a", "none", "null", "nan"}


def whole(cell: Any) -> Any:
    """A spreadsheet holds 17 as 17.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def cell_text(name: str, cell: Any) -> str:
    cell = whole(cell)
    if type(cell) not in (str, int, type(None)) and cell == cell:  # NaN is how pandas writes an empty cell
        raise UserError(f"The {name} must be text, and {cell} is not. In a spreadsheet, format the cell as text.")
    text = str(cell).strip()
    return "" if text.lower() in _NOTHING else text


def cell_list(name: str, cell: Any) -> list[str]:
    if isinstance(cell, str) and re.fullmatch(r"""\s*\[\s*(['"].*['"])?\s*\]\s*""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, RecursionError):
            cell = ast.literal_eval(cell.strip())  # a list, as pandas writes it into a cell
    if isinstance(cell, list | tuple):
        return [text for item in cell if (text := cell_text(name, item))]
    separator = {"entities": r"[|\n]|(?<!&\w\w\w);", "urls": r"\s\|\s|\|(?=http)"}.get(name, r"\|")
    return [text for item in re.split(separator, cell_text(name, cell)) if (text := item.strip())]
