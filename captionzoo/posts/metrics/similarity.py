"""How near two texts are in meaning: the cosine of their sentence vectors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from captionzoo.inference.by_length import ByLength
from captionzoo.inference.text_inputs import TextInputs
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.zoo.classifier import mean_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.text_encoder import EncoderConfig, encode

ENCODER = "sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130"
MAX_TOKENS = 384  # as sentence-transformers has it


class Similarity:
    def __init__(self, name: str | None = None) -> None:
        files = find_model(name or ENCODER)
        encoder = TextEncoder(files, min(MAX_TOKENS, files.json("config.json").get("max_position_embeddings", 0) - 2))
        self.name = files.name
        self.inputs = TextInputs(replace(EncoderConfig(max_tokens=encoder.max_tokens), **encoder.shape()), encoder)
        self.embed = ByLength(self._pooled, self.inputs.pretrained_weights(), encoder.max_tokens)

    def cosines(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        vectors = self.embed(self.inputs.tokenize([*texts, *others]))
        first, second = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
        return np.sum(first * second, axis=1)

    def _pooled(self, batch: Batch) -> Tensor:
        return mean_pool(encode(self.inputs.config, batch)[-1], real_tokens(batch))
