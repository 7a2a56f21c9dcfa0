"""Reads a file of sentences to make memes of."""

from pathlib import Path
from typing import NamedTuple

from captionzoo.data_pipeline.readers import TABLE_SUFFIXES, Column, read_table, read_text
from captionzoo.data_pipeline.readers.pairs import SENTENCE_NAMES
from captionzoo.data_pipeline.readers.tables import optional_column
from captionzoo.errors import UserError

MAX_SENTENCES = 10_000


class Sentence(NamedTuple):
    text: str
    emotion: str | None
    place: str  # such as "ideas.txt line 3"


def read_sentences(
    path: Path, text_column: str | None = None, encoding: str | None = None, sheet: str | None = None
) -> list[Sentence]:
    """A sentence a line or, in a table, a column of them and perhaps one of emotions."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if text_column or path.suffix.lower() in TABLE_SUFFIXES - {".txt"}:
        columns = {
            "text": Column(SENTENCE_NAMES, "--text-column", text_column),
            "emotion": optional_column("emotion"),
        }
        rows = read_table(path, columns, encoding=encoding, sheet=sheet)
        sentences = [Sentence(row.values["text"], row.values["emotion"].lower() or None, row.place) for row in rows]
    else:
        lines = enumerate(map(str.strip, read_text(path, encoding).split("\n")), 1)
        sentences = [Sentence(line, None, f"{path.name} line {number}") for number, line in lines if line]
    if not 0 < len(sentences) <= MAX_SENTENCES:
        raise UserError(f"{path} holds {len(sentences):,} sentences. Give from 1 to {MAX_SENTENCES:,}.")
    return [sentence._replace(text=" ".join(sentence.text.split())) for sentence in sentences]
