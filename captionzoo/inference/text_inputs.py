"""From texts to what a classifier takes, in the same way for training, inference and export."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np

from captionzoo.data_pipeline.readers.labelled import tidy
from captionzoo.data_pipeline.vocabulary import UNKNOWN, Vocabulary
from captionzoo.inference.by_length import sentence_vectors
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.progress import ProgressBar
from captionzoo.runtime.precision import answering_precision
from captionzoo.storage import cache_folder, replacing

log = logging.getLogger(__name__)

VECTORS_VERSION = 2  # raise it when a frozen encoder's vectors change
VECTORS_PER_FILE = 2048


@dataclass(frozen=True)
class TextInputs:
    config: Any
    reader: Vocabulary | TextEncoder

    @classmethod
    def from_json(cls, config: Any, stored: dict[str, Any]) -> "TextInputs":
        return cls(config, stored_reader(stored, config.max_tokens))

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.reader, Vocabulary):
            return {"vocabulary": self.reader.to_json()}
        return {"encoder": asdict(self.reader.files)}

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return tokenize(self.reader, texts, self.config.max_tokens)

    def pretrained_arrays(self) -> dict[str, np.ndarray]:
        """What goes beside every batch of tokens."""
        return {} if isinstance(self.reader, Vocabulary) else self.reader.weights(self.config)

    def pretrained_weights(self, dtype: str = "float32") -> dict[str, Any]:
        """The same, as tensors."""
        from keras import ops

        weights = self.pretrained_arrays()
        return {name: ops.convert_to_tensor(weights.pop(name).astype(dtype, copy=False)) for name in list(weights)}

    def frozen_vectors(self, rows: list[list[int]]) -> np.ndarray:
        """Computed once and kept in the cache, a file at a time, so that an interruption loses little."""
        folder = cache_folder() / "sentence-vectors"
        folder.mkdir(parents=True, exist_ok=True)
        assert isinstance(self.reader, TextEncoder)
        encode = sentence_vectors(self.reader, "frozen")
        vectors = []
        for start in ProgressBar(range(0, len(rows), VECTORS_PER_FILE), "Sentence vectors"):
            chunk = rows[start : start + VECTORS_PER_FILE]
            key = json.dumps([VECTORS_VERSION, answering_precision(), self.to_json()["encoder"]["revision"], chunk])
            path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"  # an archive, for its checksum
            try:
                with np.load(path) as stored:
                    vectors.append(stored["vectors"])
            except (OSError, ValueError, EOFError, BadZipFile):
                vectors.append(encode(chunk).astype("float16"))
                with replacing(path) as scratch:
                    np.savez(scratch, vectors=vectors[-1])
        return np.concatenate(vectors)


def stored_reader(stored: dict[str, Any], max_tokens: int) -> Vocabulary | TextEncoder:
    """The vocabulary or the pretrained encoder that a run's preprocessing names."""
    if "vocabulary" in stored:
        return Vocabulary.from_json(stored["vocabulary"])
    return TextEncoder(find_model(**stored["encoder"]), max_tokens)


def tokenize(reader: Vocabulary | TextEncoder, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
    """The ids of each text, tidied and cut."""
    encoded = [_encode(reader, tidy(text), max_tokens) for text in texts]
    if cut := sum(was_cut for _, was_cut in encoded):
        log.warning("Only the first %d tokens are read of %d long text(s).", max_tokens, cut)
    return [ids for ids, _ in encoded]


def _encode(reader: Vocabulary | TextEncoder, text: str, max_tokens: int) -> tuple[list[int], bool]:
    if isinstance(reader, TextEncoder):
        return reader.encode(text)
    ids = reader.encode(text) or [UNKNOWN]
    return ids[:max_tokens], len(ids) > max_tokens
