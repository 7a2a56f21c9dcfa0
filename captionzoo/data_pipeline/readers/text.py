"""Text files, in whichever encoding they were saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

from captionzoo.errors import UsageError, UserError

MAX_WHOLE_FILE_BYTES = 10**9
_ERA = chardet.EncodingEra.MODERN_WEB  # given DOS and Mac code pages too, it takes one for Windows-1252 too often


class NotTextError(UserError):
    """The file is binary."""


def within_limit(path: Path) -> Path:
    """For a file that is about to be held in memory."""
    if path.stat().st_size > MAX_WHOLE_FILE_BYTES:
        raise UserError(
            f"{path} is over {MAX_WHOLE_FILE_BYTES // 10**9} GB, too large to read whole. "
            "CSV and JSON lines of any size are read line by line if you name their --encoding."
        )
    return path


def read_text(path: Path, encoding: str | None = None) -> str:
    return "".join(read_lines(within_limit(path), encoding))


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    try:
        with _open_text(path, encoding) as lines:
            yield lines.readline().removeprefix("\ufeff")
            yield from lines
    except UnicodeError as error:
        raise UserError(f"{path} cannot be read as text ({error}). Save it as UTF-8, or pass --encoding.") from error
    except LookupError as error:
        raise UsageError(f'--encoding: "{encoding}" is unknown. Try utf-8, utf-16 or windows-1252.') from error


def _open_text(path: Path, encoding: str | None) -> TextIO:
    if not encoding:
        content = within_limit(path).read_bytes()
        guess = chardet.detect(content, encoding_era=_ERA, max_bytes=len(content) + 1, prefer_superset=True)
        encoding = guess["encoding"]
    if not encoding:
        raise NotTextError(f"{path} is not a text file. Save it as UTF-8 text, or a table as CSV or .xlsx.")
    return path.open(encoding=encoding)
