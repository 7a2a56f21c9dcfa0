"""Reads a source once, without decoding a picture, and keeps its rows on disk for the stages."""

import hashlib
import itertools
import pickle
from collections.abc import Iterator
from typing import IO

from captionzoo.data_pipeline.preparing.stages import Located
from captionzoo.data_pipeline.readers import Source
from captionzoo.data_pipeline.readers.finder import PictureFinder
from captionzoo.progress import ProgressBar

_ROWS_PER_CHUNK = 1000


class Survey:
    """`signature` is a hash of the rows and of `settings`: all that the result depends on."""

    def __init__(self, source: Source, finder: PictureFinder, settings: object, spool: IO[bytes]) -> None:
        self._finder = finder
        self._spool = spool
        self._chunks = 0
        self.count = 0
        signature = hashlib.sha256(repr(settings).encode())
        records = iter(ProgressBar(source.records(), "reading", unit=" rows"))
        while chunk := [
            (record.place, record.image, record.caption, record.split, record.problem or finder.find(record))
            for record in itertools.islice(records, _ROWS_PER_CHUNK)
        ]:
            signature.update(ascii(chunk).encode())
            pickle.dump(chunk, spool)
            self._chunks += 1
            self.count += len(chunk)
        self.signature = signature.hexdigest()

    def rows(self) -> Iterator[Located]:
        """From the start, with each match confirmed against all the others."""
        self._spool.seek(0)
        for _ in range(self._chunks):
            for place, image, caption, split, found in pickle.load(self._spool):
                yield Located(place, image, caption, split, self._finder.settled(image, found))
