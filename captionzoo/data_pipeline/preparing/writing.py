"""Writes the files of a prepared folder from a settled ledger."""

import hashlib
import itertools
import json
import sqlite3
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.data_pipeline.prepared import FORMAT_VERSION, REPEATS
from captionzoo.data_pipeline.preparing.ledger import location, single, storable
from captionzoo.data_pipeline.reasons import REASONS
from captionzoo.data_pipeline.splits import SPLITS
from captionzoo.data_pipeline.vocabulary import UNKNOWN, Vocabulary
from captionzoo.storage import write_versioned

KEPT = "rows JOIN sides USING (picture) WHERE reason IS NULL"
_REPEAT_KEYS = ("image", "caption", "split", "index")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def count_rows(ledger: sqlite3.Connection) -> dict[str, Any]:
    """How many rows were read, kept, and dropped for each reason."""
    counts = dict(ledger.execute("SELECT reason, count(*) FROM rows GROUP BY reason"))
    dropped = {reason: counts[reason] for reason in REASONS if reason in counts}
    return {"read": single(ledger, "SELECT count(*) FROM rows"), "kept": counts.get(None, 0), "dropped": dropped}


def training_captions(ledger: sqlite3.Connection) -> Iterator[str]:
    """The cleaned captions of the training split."""
    return map(itemgetter(0), ledger.execute(f"SELECT caption FROM {KEPT} AND side = 'train'"))


def write_dropped(ledger: sqlite3.Connection, folder: Path) -> None:
    """Each dropped row, with its reason."""
    keys = ("place", "image", "caption", "cleaned", "reason", "detail")
    rows = ledger.execute("SELECT place, image, original, caption, reason, detail FROM rows WHERE reason IS NOT NULL")
    _write_lines(folder / "dropped.jsonl", (dict(zip(keys, row, strict=True)) for row in rows))


def write_kept(ledger: sqlite3.Connection, folder: Path, vocabulary: Vocabulary, picture_size: int) -> dict[str, Any]:
    """Gives the fingerprint and each split's counts."""
    write_versioned(folder / "vocabulary.json", "vocabulary", FORMAT_VERSION, vocabulary.to_json())
    records = ledger.execute(f"SELECT image, caption, side FROM {KEPT} ORDER BY id")
    _write_lines(
        folder / "records.jsonl",
        ({"image": image, "caption": caption, "split": side} for image, caption, side in records),
    )
    repeats = ledger.execute(
        """SELECT again.image, again.caption, side, first.picture
        FROM rows AS again JOIN rows AS first ON first.id = again.repeat_of JOIN sides ON sides.picture = first.picture
        WHERE first.reason IS NULL AND first.image = again.image AND first.caption = again.caption ORDER BY again.id"""
    )
    _write_lines(folder / REPEATS, (dict(zip(_REPEAT_KEYS, repeat, strict=True)) for repeat in repeats))
    entries = itertools.starmap(_picture_entry, ledger.execute("SELECT name, path, digest FROM pictures ORDER BY id"))
    np.save(folder / "pictures.offsets.npy", _write_lines(folder / "pictures.jsonl", entries))

    # Spellings follow from the captions, and runs from before there were any must still know their data.
    fingerprint = hashlib.sha256(json.dumps([picture_size, replace(vocabulary, spellings={}).to_json()]).encode())
    splits = {name: _write_split(ledger, folder, name, vocabulary, fingerprint) for name in SPLITS}
    return {"fingerprint": fingerprint.hexdigest(), "splits": splits}


def _picture_entry(name: str, key: bytes, digest: str) -> dict[str, str]:
    place = location(key)
    return {"name": name, "path": str(place.file), "digest": digest} | ({"part": place.part} if place.part else {})


def _write_split(
    ledger: sqlite3.Connection, folder: Path, name: str, vocabulary: Vocabulary, fingerprint: Any
) -> dict[str, Any]:
    pictures, caption_offsets, token_offsets, tokens = array("q"), array("q", [0]), array("q", [0]), array("i")
    rows = ledger.execute(
        f"""SELECT picture, (SELECT digest FROM pictures WHERE pictures.id = rows.picture), caption
        FROM {KEPT} AND side = ? ORDER BY picture, id""",
        (name,),
    )

    def references() -> Iterator[list[str]]:
        for (picture, digest), group in itertools.groupby(rows, itemgetter(0, 1)):
            captions = [caption for *_, caption in group]
            for caption in captions:
                tokens.extend(vocabulary.encode(caption))
                token_offsets.append(len(tokens))
            pictures.append(picture)
            caption_offsets.append(len(token_offsets) - 1)
            fingerprint.update(json.dumps([name, digest, captions]).encode())
            yield captions

    _write_lines(folder / f"{name}.references.jsonl", references())
    arrays = {
        "pictures": pictures,
        "caption_offsets": caption_offsets,
        "token_offsets": token_offsets,
        "tokens": tokens,
    }
    for part, values in arrays.items():
        np.save(folder / f"{name}.{part}.npy", np.asarray(values))
    return {
        "pictures": len(pictures),
        "captions": len(token_offsets) - 1,
        "coverage": float(np.mean(np.asarray(tokens) != UNKNOWN)) if tokens else None,
    }


def _write_lines(path: Path, entries: Iterable[Any]) -> np.ndarray:
    """Gives where each line starts."""
    offsets = array("q", [0])
    with path.open("wb") as lines:
        for entry in entries:
            offsets.append(offsets[-1] + lines.write(f"{storable(_to_json(entry))}\n".encode()))
    return np.asarray(offsets)[:-1]
