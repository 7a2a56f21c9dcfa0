"""What a table's cell says, however a spreadsheet or pandas has stored it."""

import ast
import json
import re
import warnings
from typing import Any

from captionzoo.errors import UserError

SHEET_ERRORS = frozenset(
    {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#SPILL!", "#CALC!", "#ERROR!"}
)
# As people and programs spell them. "Nan" and "Null" are names.
_NOTHING = {"", "-", "–", "n/a", "N/A", "N/a", "none", "None", "null", "NULL", "nan", "NaN"}
_FORMULA = re.compile(r"(?![-+][\d.,]*$)\s*[-=+@＝＋－＠]|[\t\r]")
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_PRINTED_LIST = re.compile(rf"\s*\[\s*+(?:{_QUOTED}\s*+,?\s*+)*+\]\s*")  # NumPy prints no commas


class TypedNumber(float):
    """A number in JSON, whose text stays as it was typed."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def whole(cell: Any) -> Any:
    """A spreadsheet holds 17 as 17.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def cell_id(cell: Any) -> int | str | None:
    """A cell that only names its row, so that a date or a number will do in any form."""
    cell = whole(cell)
    if cell is None or cell != cell:
        return None
    return cell if type(cell) is int else str(cell).strip() or None


def cell_text(name: str, cell: Any) -> str:
    """The text to publish. A cell whose look is unknown, or that shows an error, is refused."""
    cell = whole(cell) if isinstance(cell, TypedNumber) else cell
    if type(cell) not in (str, int, type(None)) and cell == cell:  # NaN is how pandas writes an empty cell
        raise UserError(f"The {name} must be text, and {cell} is not. In a spreadsheet, format the cell as text.")
    text = str(cell).strip()
    if text in SHEET_ERRORS:
        raise UserError(f"The {name} cell shows the error {text}. Mend its formula, or empty it.")
    return "" if text in _NOTHING else text


def cell_list(name: str, cell: Any) -> list[str]:
    """The items of a list, of a printed one, or of a text with separators."""
    cell = printed_list(cell)
    if isinstance(cell, list | tuple):
        return [text for item in cell if (text := cell_text(name, item))]
    separator = {"entities": r"[|\n]|(?<!&\w\w\w);", "urls": r"\s\|\s|\|(?=http)"}.get(name, r"\|")
    return [text for item in re.split(separator, cell_text(name, cell)) if (text := item.strip())]


def printed_list(cell: Any) -> Any:
    """The texts of a list as Python, NumPy or JSON prints it. Any other cell comes back as it is."""
    if not (isinstance(cell, str) and "[" in cell and _PRINTED_LIST.fullmatch(cell)):
        return cell
    try:
        return json.loads(cell)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, cell)]
    except (ValueError, SyntaxError):
        return cell


def as_text_cell(cell: str) -> str:
    """For a text table: a leading apostrophe stops a spreadsheet from taking the cell for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: Any) -> Any:
    """Undoes `as_text_cell`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1) else cell
