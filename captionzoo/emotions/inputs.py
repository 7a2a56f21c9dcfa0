"""From texts to what a classifier takes, in the same way for training, inference and export."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np
from keras import ops
from tqdm import tqdm

from captionzoo.data_pipeline.labelled import tidy
from captionzoo.data_pipeline.sentence_batches import pad_tokens
from captionzoo.data_pipeline.vocabulary import UNKNOWN, Vocabulary
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.storage import cache_folder, replacing

log = logging.getLogger(__name__)

INFERENCE_BATCH = 32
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
        weights: dict[str, Any] = {}
        vectors = []
        for start in tqdm(range(0, len(rows), VECTORS_PER_FILE), "Sentence vectors", disable=None, leave=False):
            chunk = rows[start : start + VECTORS_PER_FILE]
            key = json.dumps([VECTORS_VERSION, self.to_json()["encoder"]["revision"], chunk])
            path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"  # an archive, for its checksum
            try:
                with np.load(path) as stored:
                    vectors.append(stored["vectors"])
            except (OSError, ValueError, EOFError, BadZipFile):
                weights = weights or self.pretrained_weights()
                vectors.append(by_length(self.config.vectors, chunk, weights).astype("float16"))
                with replacing(path) as scratch:
                    np.savez(scratch, vectors=vectors[-1])
        return np.concatenate(vectors)

    def _encode(self, text: str) -> tuple[list[int], bool]:
        if isinstance(self.reader, TextEncoder):
            return self.reader.encode(text)
        ids = self.reader.encode(text) or [UNKNOWN]
        return ids[: self.config.max_tokens], len(ids) > self.config.max_tokens


def by_length(function: Callable[[dict[str, Any]], Any], rows: list[list[int]], weights: dict[str, Any]) -> np.ndarray:
    """Applies a function of batches to rows of like length together. Uncompiled, so any shape costs nothing."""
    order = np.argsort([len(row) for row in rows])
    outputs = []
    for start in tqdm(range(0, len(rows), INFERENCE_BATCH), unit="batch", disable=None, leave=False, delay=2):
        chosen = [rows[index] for index in order[start : start + INFERENCE_BATCH]]
        batch = {name: ops.convert_to_tensor(array) for name, array in pad_tokens(chosen, len(chosen[-1])).items()}
        outputs.append(np.asarray(function(batch | weights)))
    return np.concatenate(outputs)[np.argsort(order)]
