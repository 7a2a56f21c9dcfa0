"""A small network on the sentence vectors of a pretrained encoder that does not change."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from keras import ops

from captionzoo.zoo.classifier import max_pool, mean_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.registry import register
from captionzoo.zoo.text_encoder import EncoderClassifier, EncoderConfig, encode

HEAD = (512, 128, 64)
MIN_SPREAD = 0.01


@dataclass(frozen=True)
class FrozenEncoderConfig(EncoderConfig):
    backbone: str = "distilbert/distilbert-base-uncased"

    def vectors(self, batch: Batch) -> Tensor:
        """The mean and the maximum, which keeps one telling word in a long text, of the last and the middle layer."""
        layers, real = encode(self, batch), real_tokens(batch)
        chosen = (layers[-1], layers[self.depth // 2 - 1])
        return ops.concatenate([pool(hidden, real) for hidden in chosen for pool in (mean_pool, max_pool)], axis=1)


@register("frozen-encoder")
class FrozenEncoder(EncoderClassifier):
    """A batch may hold `vectors`, computed beforehand, in place of the tokens and the encoder's weights."""

    Config = FrozenEncoderConfig
    presets: ClassVar = {
        "tiny": {"backbone": "sentence-transformers/all-MiniLM-L6-v2", "dropout": 0.1},
        "small": {"epochs": 7, "batch_size": 64, "learning_rate": 1e-3},
        "large": {"backbone": "sentence-transformers/all-mpnet-base-v2", "epochs": 12, "learning_rate": 5e-4},
    }

    def __init__(self, config: FrozenEncoderConfig, **layer_options: Any) -> None:
        super().__init__(config, HEAD, **layer_options)
        self.centre = self.add_weight((4 * config.width,), "zeros", name="centre", trainable=False, autocast=False)
        self.spread = self.add_weight((4 * config.width,), "ones", name="spread", trainable=False, autocast=False)

    def standardize_for(self, vectors: np.ndarray) -> None:
        """A few of an encoder's features lie a hundred times further from zero than they vary."""
        self.centre.assign(vectors.mean(axis=0, dtype="float32"))
        self.spread.assign(vectors.std(axis=0, dtype="float32") + MIN_SPREAD)

    def summarize(self, batch: Batch) -> Tensor:
        vectors = batch["vectors"] if "vectors" in batch else self.config.vectors(batch)
        return (ops.cast(vectors, "float32") - self.centre) / self.spread
