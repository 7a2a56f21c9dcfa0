"""Puts each picture, with all its copies, on one side."""

import hashlib
import sqlite3

import numpy as np

from captionzoo.data_pipeline.preparing.ledger import single
from captionzoo.data_pipeline.preparing.likeness import THUMBNAIL_BYTES, group_copies
from captionzoo.data_pipeline.splits import HELD_OUT_SHARE, SPLITS, carve, lacking

SPLIT_RULES = ("given", "seeded", "all-test")
MAX_HELD_OUT = 10_000
TRAIN, TEST = SPLITS.index("train"), SPLITS.index("test")


def assign_splits(ledger: sqlite3.Connection, rule: str, seed: int) -> None:
    """Fills the table `sides`. Where the source puts a picture on two sides, the held-out side keeps it."""
    count = single(ledger, "SELECT count(*) FROM pictures")
    thumbnails = np.empty((count, THUMBNAIL_BYTES), np.uint8)
    draws = np.empty(count, np.uint64)
    for index, digest, thumbnail in ledger.execute("SELECT id, digest, thumbnail FROM pictures"):
        thumbnails[index] = np.frombuffer(thumbnail, np.uint8)
        draws[index] = int.from_bytes(hashlib.sha256(f"{seed} {digest}".encode()).digest()[:8])
    groups = group_copies(thumbnails)
    np.minimum.at(draws, groups, draws.copy())

    sides = np.full(count, TEST if rule == "all-test" else TRAIN)  # valid at each group's own index
    claims = "SELECT DISTINCT picture, split FROM rows WHERE picture IS NOT NULL AND split IS NOT NULL"
    for picture, split in ledger.execute(claims):
        sides[groups[picture]] = max(sides[groups[picture]], SPLITS.index(split))
    given = sides[groups]
    _hold_out(sides, np.bincount(groups, minlength=count), draws)

    with ledger:
        ledger.execute("CREATE TEMP TABLE sides (picture INTEGER PRIMARY KEY, given, side)")
        names = np.array(SPLITS, object)
        ledger.executemany(
            "INSERT INTO sides VALUES (?, ?, ?)", zip(range(count), names[given], names[sides[groups]], strict=True)
        )
        ledger.execute(
            """UPDATE rows SET reason = 'picture_in_other_split', detail = 'it is also in ' || given || '.'
            FROM sides WHERE sides.picture = rows.picture AND split != given"""
        )


def _hold_out(sides: np.ndarray, group_sizes: np.ndarray, draws: np.ndarray) -> None:
    training = np.flatnonzero((sides == TRAIN) & (group_sizes > 0))
    room = min(MAX_HELD_OUT, int(HELD_OUT_SHARE * group_sizes[training].sum()))
    shuffled = training[np.argsort(draws[training], kind="stable")]
    wanted = lacking([SPLITS[side] for side in np.unique(sides)])
    for group, split in carve(shuffled, wanted, room, group_sizes.__getitem__).items():
        sides[group] = SPLITS.index(split)
