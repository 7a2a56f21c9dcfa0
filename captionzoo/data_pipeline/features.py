"""What a frozen backbone computes for a picture, and where that is kept between runs."""

import hashlib
import json
import logging
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from captionzoo.errors import UserError
from captionzoo.runtime.precision import answering_precision
from captionzoo.storage import cache_folder

log = logging.getLogger(__name__)

# Part of every store's name. Raise it when a change to resizing, augmentation or a backbone changes the features.
FEATURES_VERSION = 2
DAMAGE_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


@dataclass(frozen=True)
class BackboneSpec:
    name: str  # on the hub, or the absolute path of a folder or weights file
    revision: str  # the hub's commit or a hash of the local files, so it fixes the weights and the pixel scaling
    picture_size: int
    width: int
    grid: int = 4

    @property
    def tokens(self) -> int:
        return 1 + self.grid * self.grid


class DamagedStore(UserError):
    pass


class FeatureStore:
    """One SQLite file for each spec. No connection is kept, so threads and processes can share a store."""

    def __init__(self, spec: BackboneSpec) -> None:
        self.spec = spec
        # The name is left out: the same weights give the same features after their folder has moved.
        identity = json.dumps({**asdict(spec), "name": None, "precision": answering_precision()}, sort_keys=True)
        key = hashlib.sha256(identity.encode()).hexdigest()[:32]
        self.path = cache_folder() / "features" / f"v{FEATURES_VERSION}-{key}.sqlite"

    def read(self, digests: Sequence[str], views: Iterable[int]) -> np.ndarray:
        """Returns float16 [pictures, tokens, width]."""
        features = np.empty((len(digests), self.spec.tokens, self.spec.width), np.float16)
        with self._transaction() as database:
            for row, digest, view in zip(features, digests, views, strict=True):
                stored = _intact(database, digest, view)
                if stored is None:
                    raise self._damaged(f"view {view} of picture {digest[:12]} is missing or altered")
                row[:] = np.frombuffer(stored, "<f2").reshape(row.shape)
        return features

    def write(self, digests: Sequence[str], views: Iterable[int], features: np.ndarray) -> None:
        with self._transaction() as database:
            for row, digest, view in zip(features, digests, views, strict=True):
                content = row.astype("<f2").tobytes()
                database.execute(
                    "INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)",
                    (digest, int(view), _checksum(digest, view, content), content),
                )

    def missing(self, wanted: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
        """The (digest, view) pairs that are absent or fail their checksum. An unreadable store starts afresh."""
        try:
            with self._transaction() as database:
                # A broken free list or index can leave every row readable and still fail the next write.
                if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise self._damaged(verdict)
            absent = []
            for digest, view in wanted:  # a transaction each, so that a long check holds up no writer
                with self._transaction() as database:
                    if _intact(database, digest, view) is None:
                        absent.append((digest, view))
            return absent
        except DamagedStore:
            log.warning("The feature cache %s is damaged; computing it again.", self.path)
            self.path.unlink(missing_ok=True)
            return list(wanted)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS features"
                    " (digest TEXT, view INTEGER, checksum INTEGER, content BLOB, PRIMARY KEY (digest, view))"
                )
                yield database
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Errors without a name are Python's own, raised when it cannot decode what is stored.
            if getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(DAMAGE_ERRORS):
                raise self._damaged(str(error)) from error
            raise UserError(
                f"Cannot use the feature cache {self.path}: {error}. "
                "Set CAPTIONZOO_CACHE to a writable folder with free space."
            ) from error

    def _damaged(self, reason: str) -> DamagedStore:
        return DamagedStore(f"The feature cache {self.path} is damaged: {reason}. Run the command again to rebuild it.")


def _checksum(digest: str, view: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(f"{digest} {view}".encode()))


def _intact(database: sqlite3.Connection, digest: str, view: int) -> bytes | None:
    query = "SELECT checksum, CAST(content AS BLOB) FROM features WHERE digest = ? AND view = ?"
    checksum, content = database.execute(query, (digest, int(view))).fetchone() or (None, None)
    return content if content and checksum == _checksum(digest, view, content) else None
