"""Labelled sentences from a table, a folder of tables, DailyDialog or ISEAR, and their splits."""

import hashlib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import regex

from captionzoo.data_pipeline.readers import TABLE_SUFFIXES, Column, MissingColumnError, Row, read_table, tables
from captionzoo.data_pipeline.readers.emotion_corpora import dailydialog_files, read_dailydialog, read_isear
from captionzoo.data_pipeline.splits import SPLITS, carve, lacking, split_named
from captionzoo.errors import UsageError, UserError

log = logging.getLogger(__name__)

READING_OPTIONS = ("text_column", "label_column", "split_column", "encoding", "sheet")
TEXT_NAMES = ("text", "sentence", "utterance", "tweet", "comment", "message", "review", "caption", "content", "post")
LABEL_NAMES = ("label", "emotion", "class", "category", "sentiment", "voice", "target")
DIGEST_BYTES = 6
MAX_CHARACTERS = 100_000
_SURROGATE = regex.compile(r"\p{Cs}")

# In the syntax that Python and TensorFlow's RE2 share, because an exported model applies them too.
TIDYING = (
    ("[\t-\r \x85\xa0\u2000-\u200a\u2028\u2029\u202f\u3000]+", " "),
    ("^ | $", ""),
    ("’", "'"),
    (r" ?' (s|t|m|d|re|ve|ll)( |$)", r"'\1\2"),
    (r" ([.,!?;:])", r"\1"),
)


class Example(NamedTuple):
    """A labelled sentence."""

    text: str
    label: str
    split: str | None

    @property
    def digest(self) -> bytes:
        """The same for texts that differ only in case, spacing and punctuation."""
        letters = regex.sub(r"[\p{P}\s`]", "", unicodedata.normalize("NFKC", self.text).casefold())
        return hashlib.sha256(letters.encode()).digest()[:DIGEST_BYTES]


def tidy(text: str) -> str:
    """Evens out spacing, which in merged corpora tells a row's source and so gives away its label."""
    for pattern, replacement in TIDYING:
        text = re.sub(pattern, replacement, text)
    return text


def check_texts(texts: Sequence[str]) -> None:
    """Refuses a text that is empty, too long or not valid Unicode."""
    for number, text in enumerate(texts, 1):
        name = "The text" if len(texts) == 1 else f"Text {number}"
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{name} is too long: {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
        if not text.strip():
            raise UserError(f"{name} is empty. Give a sentence.")
        if _SURROGATE.search(text):
            raise UserError(f"{name} is not valid Unicode. Set the terminal to UTF-8, or type it again.")


def read_labelled(source: Path, **reading: Any) -> list[Example]:
    """Labels that differ only in case are one label, under its commonest spelling."""
    if foreign := sorted(reading.keys() - set(READING_OPTIONS)):
        raise UsageError(f"--{foreign[0].replace('_', '-')} does not apply to labelled sentences. Leave it out.")
    examples, incomplete = [], []
    for row, split in _rows(source, reading):
        text, label = tidy(row.values["text"]), " ".join(unicodedata.normalize("NFC", row.values["label"]).split())
        if text and label:
            examples.append(Example(text, label, split or split_named(row.values.get("split", ""), row.place)))
        else:
            incomplete.append(row.place)
    if not examples:
        raise UserError(f"{source} has no row with both a text and a label.")
    if incomplete:
        log.warning("Left out %d rows without a text or a label, the first at %s.", len(incomplete), incomplete[0])
    by_use = Counter(example.label for example in examples).most_common()
    spellings = {label.casefold(): label for label, _ in reversed(by_use)}
    return [example._replace(label=spellings[example.label.casefold()]) for example in examples]


def split_examples(examples: list[Example], held_out_share: float) -> dict[str, list[Example]]:
    """Carves validation from train if the source gives none, and test too if the source holds nothing out.

    Each label gives its share, and a text goes to one side with all its repeats. Row order plays no part.
    """
    wanted = lacking({example.split for example in examples})
    label_of = {each.digest: each.label for each in sorted(examples, key=_order) if each.split in (None, "train")}
    by_label = defaultdict(list)
    for digest, label in label_of.items():
        by_label[label].append(digest)
    carved: dict[bytes, str] = {}
    for digests in by_label.values():
        carved |= carve(digests, wanted, int(held_out_share * len(digests)))

    splits: dict[str, list[Example]] = {side: [] for side in SPLITS}
    for example in sorted(examples, key=_order):
        side = example.split or "train"
        splits[carved.get(example.digest, side) if side == "train" else side].append(example)
    return splits


def _order(example: Example) -> tuple[bytes, str, str]:
    return example.digest, example.label, example.text


def _rows(source: Path, reading: dict[str, Any]) -> Iterator[tuple[Row, str | None]]:
    if not source.exists():
        raise UserError(f"There is no file or folder {source}. Check the path given as --data.")
    if dialogues := dailydialog_files(source):
        for path, split in dialogues.items():
            yield from ((row, split) for row in read_dailydialog(path, reading.get("encoding")))
    else:
        for path, split in _tables_in(source).items():
            yield from ((row, split) for row in _table_rows(path, **reading))


def _tables_in(source: Path) -> dict[Path, str | None]:
    """The tables that are named after a split; if none is, all of them."""
    found = tables.tables_in(source, TABLE_SUFFIXES)
    named = {path: split for path, split in found.items() if split}
    first: dict[str, Path] = {}
    for path, split in named.items():
        if tables.series_of(first.setdefault(split, path).name) != tables.series_of(path.name):
            raise UserError(f"{first[split]} and {path.name} could each be the {split} split. Move one away.")
    if named and (others := [path.name for path in found if path not in named]):
        log.warning("Not reading %s: only tables named train, dev or test count in %s.", ", ".join(others), source)
    return {path: found[path] for path in named or found}


def _table_rows(
    path: Path,
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    **opening: Any,
) -> list[Row]:
    columns = {
        "text": Column(TEXT_NAMES[:2], "--text-column", text_column, last_resorts=TEXT_NAMES[2:]),
        "label": Column(LABEL_NAMES[:2], "--label-column", label_column, last_resorts=LABEL_NAMES[2:]),
        "split": tables.split_column(split_column),
    }
    try:
        return list(read_table(path, columns, **opening))
    except MissingColumnError:
        if not (text_column or label_column) and (reports := read_isear(path, **opening)):
            return reports
        raise
