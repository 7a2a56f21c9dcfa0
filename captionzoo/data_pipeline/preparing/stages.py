"""The stages that settle each row in the ledger: captions first, since they are cheap, and pictures last."""

import hashlib
import io
import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from captionzoo.data_pipeline.cleaning import MAX_CAPTION_CHARACTERS, Cleaning
from captionzoo.data_pipeline.cleaning.names import find_names
from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import PictureError, load_square
from captionzoo.data_pipeline.prepared import PICTURES_PER_SHARD, shard_path
from captionzoo.data_pipeline.preparing.ledger import in_batches, location, location_key, single, storable
from captionzoo.data_pipeline.preparing.likeness import thumbnail
from captionzoo.data_pipeline.readers.finder import Found
from captionzoo.data_pipeline.reasons import Problem

CAPTIONS_PER_BATCH = 1000
PICTURES_PER_BATCH = 64
GREY_TOLERANCE = 3  # levels between channels that compression alone can cause
_NO_PUNCTUATION = str.maketrans("", "", ".,:;!?'\"’“”…-")


class Located(NamedTuple):
    """A row of the source, with its picture or why it has none."""

    place: str
    image: str
    caption: str
    split: str | None
    found: Found | Problem


def clean_captions(
    ledger: sqlite3.Connection, rows: Iterator[Located], count: int, cleaning: Cleaning, workers: int | None
) -> None:
    """Enters each row in the ledger, with its cleaned caption."""
    done = single(ledger, "SELECT count(*) FROM rows")
    for batch in in_batches(
        "cleaning captions",
        cleaning.clean_all,
        itertools.islice(rows, done, None),
        lambda row: row.caption if isinstance(row.found, Found) else "",
        count=count - done,
        batch_size=CAPTIONS_PER_BATCH,
        workers=workers if cleaning.strip or cleaning.language else 0,  # tidying is quicker than sending the text
    ):
        with ledger:
            ledger.executemany(
                "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                [_ledger_row(located, *cleaned) for located, cleaned in batch],
            )
    with ledger:
        ledger.execute("CREATE INDEX IF NOT EXISTS rows_by_path ON rows (path)")
        # london/1.jpg and paris/1.jpg cannot both be the only 1.jpg here.
        ledger.execute(
            """UPDATE rows SET reason = 'ambiguous_picture', detail = 'rows put this file in different folders.'
            WHERE reason IS NULL AND other_folder != '' AND path IN (
                SELECT path FROM rows GROUP BY path HAVING count(DISTINCT other_folder) > 1
            )"""
        )


def _ledger_row(record: Located, caption: str, problem: Problem | None) -> tuple[object, ...]:
    if isinstance(found := record.found, Found):
        other_folder = found.other_folder and storable(found.other_folder)
        picture = (storable(found.name), location_key(found.path, found.part), other_folder)
    else:
        picture, problem = (storable(record.image), None, None), found  # type: ignore[assignment]
    verdict = (problem.reason, storable(problem.detail)) if problem else (None, None)
    original = storable(record.caption[:MAX_CAPTION_CHARACTERS])
    return storable(record.place), *picture, original, caption, record.split, *verdict


def drop_names(ledger: sqlite3.Connection, cleaning: Cleaning, workers: int | None) -> None:
    """The dearest caption step, so it sees only captions that are still in, and each distinct one once."""
    ledger.execute(
        """CREATE TABLE IF NOT EXISTS names AS
        SELECT caption, NULL AS name FROM rows WHERE reason IS NULL GROUP BY caption ORDER BY min(id)"""
    )
    look = partial(find_names, model=cleaning.spacy_model, labels=cleaning.names)
    unchecked = "SELECT caption, rowid FROM names WHERE name IS NULL"
    for batch in _over_query(ledger, unchecked, "looking for names", look, CAPTIONS_PER_BATCH, workers):
        with ledger:
            ledger.executemany("UPDATE names SET name = ? WHERE rowid = ?", [(name, row) for (_, row), name in batch])
    with ledger:
        ledger.execute("CREATE INDEX IF NOT EXISTS named ON names (caption) WHERE name != ''")
        ledger.execute(
            """UPDATE rows SET reason = 'names', detail = name
            FROM names WHERE reason IS NULL AND name != '' AND names.caption = rows.caption"""
        )


def _over_query(
    ledger: sqlite3.Connection, query: str, label: str, function: Callable, batch_size: int, workers: int | None
) -> Iterator[list[tuple[Any, Any]]]:
    """Gives `function` the first column of the query's rows."""
    count, rows = single(ledger, f"SELECT count(*) FROM ({query})"), ledger.execute(query)
    return in_batches(label, function, rows, itemgetter(0), count=count, batch_size=batch_size, workers=workers)


class Decoded(NamedTuple):
    """What is stored of a picture."""

    digest: str
    pixels: bytes
    thumbnail: bytes


def decode_pictures(
    ledger: sqlite3.Connection, folder: Path, size: int, cleaning: Cleaning, workers: int | None
) -> None:
    """Repeats are settled here, last, so that a caption is never lost to an earlier copy whose picture is broken."""
    ledger.execute(
        """CREATE TEMP TABLE undecoded AS
        SELECT path FROM rows WHERE reason IS NULL AND picture IS NULL GROUP BY path ORDER BY min(id)"""
    )
    decode = partial(_decode_all, size=size, drop_grey=cleaning.drop_grey)
    for batch in _over_query(
        ledger, "SELECT * FROM undecoded", "decoding pictures", decode, PICTURES_PER_BATCH, workers
    ):
        with ledger:
            for (path,), decoded in batch:
                if isinstance(decoded, Problem):
                    ledger.execute(
                        "UPDATE rows SET reason = ?, detail = ? WHERE path = ? AND reason IS NULL",
                        (decoded.reason, storable(decoded.detail), path),
                    )
                else:
                    _keep_new_rows(ledger, folder, path, decoded, cleaning.repeats)
            for shard in sorted(folder.glob("pixels-*"))[-2:]:  # on disk before the ledger says so
                with shard.open("ab") as pixels:
                    os.fsync(pixels.fileno())


def _decode_all(keys: list[bytes], size: int, drop_grey: bool) -> list[Decoded | Problem]:
    decode = lru_cache(maxsize=1)(_decode)  # a table may hold a picture again for each of its captions
    return [_read_and_decode(location(key).source, partial(decode, size=size, drop_grey=drop_grey)) for key in keys]


def _read_and_decode(source: Path | Packed, decode: Callable[[Path | bytes], Decoded | Problem]) -> Decoded | Problem:
    try:
        return decode(source.read_bytes() if isinstance(source, Packed) else source)
    except PictureError as error:
        return Problem("broken_picture", str(error))
    except (OSError, ValueError) as error:
        return Problem("broken_picture", f"{source} cannot be read ({error}).")


def _decode(source: Path | bytes, size: int, drop_grey: bool) -> Decoded | Problem:
    pixels = load_square(source, size)
    if drop_grey and np.ptp(pixels, axis=2).max() <= GREY_TOLERANCE:
        return Problem("grey_picture")
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
        return Decoded(hashlib.file_digest(stream, "sha256").hexdigest(), pixels.tobytes(), thumbnail(pixels))


def _keep_new_rows(ledger: sqlite3.Connection, folder: Path, path: bytes, decoded: Decoded, repeats: str) -> None:
    picture, look = None, hashlib.sha256(decoded.pixels).hexdigest()
    query = "SELECT id, image, caption, split FROM rows WHERE path = ? AND reason IS NULL ORDER BY id"
    for row, name, caption, split in ledger.execute(query, (path,)).fetchall():
        if repeats != "none":
            said = f"{look} {split} {caption}" if repeats == "pairs" else _gist(caption)
            key = hashlib.blake2b(said.encode(), digest_size=12).digest()
            if not ledger.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, row)).rowcount:
                ledger.execute(
                    """UPDATE rows SET reason = 'repeat', (repeat_of, detail) = (
                        SELECT row, 'the same as ' || place || '.' FROM seen JOIN rows ON rows.id = row WHERE key = ?
                    ) WHERE id = ?""",
                    (key, row),
                )
                continue
        picture = _store_picture(ledger, folder, name, path, decoded) if picture is None else picture
    ledger.execute("UPDATE rows SET picture = ? WHERE path = ? AND reason IS NULL", (picture, path))


def _gist(caption: str) -> str:
    return " ".join(caption.casefold().translate(_NO_PUNCTUATION).split())


def _store_picture(ledger: sqlite3.Connection, folder: Path, name: str, path: bytes, decoded: Decoded) -> int:
    """The same bytes under two names are one picture."""
    if known := ledger.execute("SELECT id FROM pictures WHERE digest = ?", (decoded.digest,)).fetchone():
        return known[0]
    index = single(ledger, "SELECT coalesce(max(id) + 1, 0) FROM pictures")
    shard, row = divmod(index, PICTURES_PER_SHARD)
    with shard_path(folder, shard).open("ab") as pixels:
        pixels.truncate(row * len(decoded.pixels))  # an interrupted run may have written past its last commit
        pixels.write(decoded.pixels)
    ledger.execute(
        "INSERT INTO pictures VALUES (?, ?, ?, ?, ?)", (index, name, path, decoded.digest, decoded.thumbnail)
    )
    return index
