"""From texts to what a classifier takes, in the same way for training, inference and export."""

import hashlib
import json
import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np
from keras import ops
from tqdm import tqdm

from captionzoo.data_pipeline.readers.labelled import tidy
from captionzoo.data_pipeline.vocabulary import UNKNOWN, Vocabulary
from captionzoo.inference.by_length import ByLength
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.storage import cache_folder, replacing

log = logging.getLogger(__name__)

VECTORS_VERSION = 1  # raise it when a frozen encoder's vectors change
VECTORS_PER_FILE = 2048


@dataclass(frozen=True)
class TextInputs:
    config: Any
    reader: Vocabulary | TextEncoder

    @classmethod
    def from_json(cls, config: Any, stored: dict[str, Any]) -> "TextInputs":
        if "vocabulary" in stored:
            return cls(config, Vocabulary.from_json(stored["vocabulary"]))
        return cls(config, TextEncoder(find_model(**stored["encoder"]), config.max_tokens))

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.reader, Vocabulary):
            return {"vocabulary": self.reader.to_json()}
        return {"encoder": asdict(self.reader.files)}

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = [self._encode(tidy(text)) for text in texts]
        if cut := sum(was_cut for _, was_cut in encoded):
            log.warning("Only the first %d tokens are read of %d long text(s).", self.config.max_tokens, cut)
        return [ids for ids, _ in encoded]

    def pretrained_weights(self, dtype: str = "float32") -> dict[str, Any]:
        """What goes beside every batch of tokens."""
        weights = {} if isinstance(self.reader, Vocabulary) else self.reader.weights(self.config)
        return {name: ops.convert_to_tensor(weights.pop(name).astype(dtype, copy=False)) for name in list(weights)}

    def frozen_vectors(self, rows: list[list[int]]) -> np.ndarray:
        """Computed once and kept in the cache, a file at a time, so that an interruption loses little."""
        folder = cache_folder() / "sentence-vectors"
        folder.mkdir(parents=True, exist_ok=True)
        encode, vectors = None, []
        for start in tqdm(range(0, len(rows), VECTORS_PER_FILE), "Sentence vectors", disable=None, leave=False):
            chunk = rows[start : start + VECTORS_PER_FILE]
            key = json.dumps([VECTORS_VERSION, self.to_json()["encoder"]["revision"], chunk])
            path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"  # an archive, for its checksum
            try:
                with np.load(path) as stored:
                    vectors.append(stored["vectors"])
            except (OSError, ValueError, EOFError, BadZipFile):
                encode = encode or ByLength(self.config.vectors, self.pretrained_weights(), self.config.max_tokens)
                encode.compile_after = sys.maxsize  # or a resumed run would get other last bits
                vectors.append(encode(chunk).astype("float16"))
                with replacing(path) as scratch:
                    np.savez(scratch, vectors=vectors[-1])
        return np.concatenate(vectors)

    def _encode(self, text: str) -> tuple[list[int], bool]:
        if isinstance(self.reader, TextEncoder):
            return self.reader.encode(text)
        ids = self.reader.encode(text) or [UNKNOWN]
        return ids[: self.config.max_tokens], len(ids) > self.config.max_tokens
