"""Reads sentences with their memes from a table, or a folder of tables, and splits them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from captionzoo.data_pipeline.readers import Column, read_table, tables
from captionzoo.data_pipeline.splits import HELD_OUT_SHARE, SPLITS, carve, lacking, split_named
from captionzoo.data_pipeline.vocabulary import split_words
from captionzoo.errors import UserError

SENTENCE_NAMES = ("sentence", "text", "input")
MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Pair:
    """A sentence and its meme."""

    sentence: str
    meme: str
    emotion: str = ""
    form: str = ""


def read_pairs(
    source: Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, list[Pair]]:
    """The pairs of each split. All memes of one sentence are on one side: the held-out one, if the table says both."""
    columns = {
        "sentence": Column(SENTENCE_NAMES, "--text-column", text_column),
        "meme": Column(("meme", "caption", "output"), "--label-column", label_column),
        "split": tables.split_column(split_column),
        **{name: tables.optional_column(name) for name in ("emotion", "form")},
    }
    pairs, sides = [], dict[str, str]()
    for path, named_split in tables.tables_in(source).items():
        for row in read_table(path, columns, encoding=encoding, sheet=sheet):
            sentence, meme = (_text(row.values[name], name, row.place) for name in ("sentence", "meme"))
            pairs.append(Pair(sentence, meme, row.values["emotion"].lower(), row.values["form"].lower()))
            if split := split_named(row.values["split"], row.place) or named_split:
                sides[_identity(sentence)] = max(split, sides.get(_identity(sentence), split), key=SPLITS.index)
    if not pairs:
        raise UserError(f"{source} holds no pairs. It needs a row for each sentence and its meme.")

    identities = {_identity(pair.sentence) for pair in pairs}
    free = sorted((name for name in identities if sides.get(name, "train") == "train"), key=_draw)
    sides |= carve(free, lacking(set(sides.values())), int(HELD_OUT_SHARE * len(free)))
    by_split: dict[str, list[Pair]] = {split: [] for split in SPLITS}
    for pair in pairs:
        by_split[sides.get(_identity(pair.sentence), "train")].append(pair)
    return by_split


def _text(cell: str, name: str, place: str) -> str:
    if not split_words(cell):
        raise UserError(f"{place}: the {name} is empty. Fill it in, or remove the row.")
    if len(cell) > MAX_CHARACTERS:
        raise UserError(f"{place}: the {name} has {len(cell):,} characters. Shorten it to {MAX_CHARACTERS:,}.")
    return " ".join(cell.split())


def _identity(sentence: str) -> str:
    return " ".join(word for word in split_words(sentence) if word not in ",.!?")


def _draw(identity: str) -> bytes:
    return hashlib.sha256(identity.encode()).digest()
