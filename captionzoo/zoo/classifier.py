"""What every classifier shares, and the word vectors of those that learn from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from captionzoo.errors import UsageError
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel
from captionzoo.zoo.layers import MASKED, Dropout, small_normal

MIN_TOKENS = 4


@dataclass(frozen=True)
class ClassifierConfig:
    dropout: float = 0.5
    max_tokens: int = 128
    classes: int = 0  # set from the data

    def __post_init__(self) -> None:
        if self.dropout >= 1 or self.max_tokens < MIN_TOKENS:
            raise UsageError(f"dropout must be below 1, and max_tokens {MIN_TOKENS} or more.")

    def require_positive(self, *names: str) -> None:
        if zero := [name for name in names if getattr(self, name) < 1]:
            raise UsageError(f"{zero[0]} must be 1 or more.")


class Classifier(ZooModel):
    """Turns `tokens` [texts, length], of which the first `lengths` [texts] are real, into logits [texts, classes].

    A text's logits depend neither on its padding nor on the other texts.
    """

    task = "emotion"

    def __init__(self, config: ClassifierConfig, head: Sequence[int], **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.head = [keras.layers.Dense(units, "relu") for units in head] + [keras.layers.Dense(config.classes)]
        self.dropout = Dropout(config.dropout)

    def summarize(self, batch: Batch) -> Tensor:
        """Returns one vector for each text."""
        raise NotImplementedError

    def merge_adapters(self, pretrained: Batch) -> Batch:
        """For a model that has finished learning: the weights to hand it from now on, with any adapters added in."""
        return pretrained

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        hidden = self.dropout(self.summarize(batch))
        for layer in self.head:
            hidden = layer(hidden)
        return hidden

    def example_batch(self) -> Batch:
        return {"tokens": np.zeros((1, 2), "int32"), "lengths": np.ones(1, "int32")}


def real_tokens(batch: Batch) -> Tensor:
    return ops.arange(ops.shape(batch["tokens"])[1], dtype="int32") < ops.expand_dims(batch["lengths"], 1)


def mean_pool(hidden: Tensor, real: Tensor) -> Tensor:
    shares = ops.cast(real[..., None], hidden.dtype)
    return ops.sum(hidden * shares, axis=1) / ops.sum(shares, axis=1)


def max_pool(hidden: Tensor, real: Tensor) -> Tensor:
    return ops.max(ops.where(real[..., None], hidden, ops.cast(MASKED, hidden.dtype)), axis=1)


@dataclass(frozen=True)
class WordConfig(ClassifierConfig):
    width: int = 64  # of a word's learned vector
    # Set from the data and the file of vectors.
    vocabulary_size: int = 0
    vector_width: int = 0


class WordVectors(keras.Layer):
    """A learned vector for each word, beside a fixed one such as GloVe's. Padding is all zeros."""

    def __init__(self, config: WordConfig) -> None:
        super().__init__()
        words = config.vocabulary_size
        self.learned = self.add_weight((words, config.width), small_normal(), name="learned", autocast=False)
        self.fixed = self.add_weight(
            (words, config.vector_width), "zeros", name="fixed", trainable=False, autocast=False
        )
        # Whole learned vectors are hidden, since a word that training never saw has only its fixed one.
        self.hide_learned = Dropout(config.dropout, noise_shape=(None, None, 1))
        self.built = True

    def call(self, tokens: Tensor, real: Tensor) -> Tensor:
        vectors = self.hide_learned(ops.take(self.learned, tokens, axis=0))
        if self.fixed.shape[1]:
            vectors = ops.concatenate([vectors, ops.cast(ops.take(self.fixed, tokens, axis=0), vectors.dtype)], axis=-1)
        return vectors * ops.cast(real[..., None], vectors.dtype)
