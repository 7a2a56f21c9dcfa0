"""How near two texts are in meaning: the cosine of their sentence vectors."""

from collections.abc import Sequence

import numpy as np

from captionzoo.inference.by_length import sentence_vectors
from captionzoo.inference.text_inputs import tokenize
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder

ENCODER = "sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130"
MAX_TOKENS = 384  # as sentence-transformers has it


class Similarity:
    """A sentence encoder."""

    def __init__(self, name: str | None = None) -> None:
        files = find_model(name or ENCODER)
        encoder = TextEncoder(files, min(MAX_TOKENS, files.json("config.json").get("max_position_embeddings", 0) - 2))
        self.name = files.name
        self.encoder = encoder
        self.embed = sentence_vectors(encoder, "mean")

    def cosines(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        """Of each text with the other at its place."""
        vectors = self.embed(tokenize(self.encoder, [*texts, *others], self.encoder.max_tokens))
        first, second = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
        return np.sum(first * second, axis=1)
