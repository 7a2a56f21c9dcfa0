"""Text files, in whichever encoding they were saved."""

from collections.abc import Iterator
from pathlib import Path

import chardet

from captionzoo.errors import UsageError, UserError

MAX_WHOLE_FILE_BYTES = 10**9
MAX_TEXT_BYTES = 1_000_000  # of one picture's text file
_ERA = chardet.EncodingEra.MODERN_WEB  # given DOS and Mac code pages too, it takes one for Windows-1252 too often


class NotTextError(UserError):
    """The file is not plain text."""


def within_limit(path: Path) -> Path:
    """For a file that is about to be held in memory."""
    if path.stat().st_size > MAX_WHOLE_FILE_BYTES:
        raise UserError(
            f"{path} is over {MAX_WHOLE_FILE_BYTES // 10**9} GB, too large to read whole. "
            "CSV and JSON lines of any size are read line by line if you name their --encoding."
        )
    return path


def read_text(path: Path, encoding: str | None = None) -> str:
    """The whole file, with plain line ends."""
    return "".join(read_lines(within_limit(path), encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The file's lines, each with its line end."""
    try:
        with path.open(encoding=encoding or encoding_of(path)) as lines:
            first = lines.readline().removeprefix("\ufeff")
            if first.startswith("{\\rtf"):
                raise NotTextError(f"{path} is rich text (RTF). Save it as plain text.")
            yield first
            yield from lines
    except UnicodeError as error:
        raise UserError(f"{path} cannot be read as text ({error}). Save it as UTF-8, or pass --encoding.") from error
    except LookupError as error:
        raise UsageError(f'--encoding: "{encoding}" is unknown. Try utf-8, utf-16 or windows-1252.') from error


def encoding_of(path: Path) -> str:
    """What chardet makes of the whole file."""
    content = within_limit(path).read_bytes()
    guess = chardet.detect(content, encoding_era=_ERA, max_bytes=len(content) + 1, prefer_superset=True)
    if not guess["encoding"]:
        raise NotTextError(f"{path} is not a text file. Save it as UTF-8 text, or a table as CSV or .xlsx.")
    return guess["encoding"]
