"""SmolVLM's vectors for the pictures of a prepared folder, computed once and kept in the cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from captionzoo.data_pipeline.features import FeatureStore
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.pretrained.extraction import ensure_features
from captionzoo.pretrained.smolvlm import SmolVlmCheckpoint


@dataclass(frozen=True)
class StoredVectors:
    """Pictures go by their indices in `data`."""

    data: PreparedData
    store: FeatureStore
    width: int

    @classmethod
    def of(cls, checkpoint: SmolVlmCheckpoint, data: PreparedData, pictures: Any) -> "StoredVectors":
        """Computes those that the cache lacks."""
        store = ensure_features(checkpoint.spec, data.pictures(pictures), extract=checkpoint.tower())
        return cls(data, store, checkpoint.shape()["width"])

    def plain(self, pictures: Any) -> np.ndarray:
        """float16 [pictures, vectors, width]"""
        digests = [picture.digest for picture in self.data.pictures(pictures)]
        return self.store.read(digests, [0] * len(digests)).reshape(len(digests), -1, self.width)
