"""An LSTM in each direction over word vectors, pooled to each unit's strongest response."""

from dataclasses import dataclass
from typing import Any, ClassVar

import keras
from keras import ops

from captionzoo.zoo.classifier import Classifier, WordConfig, WordVectors, max_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import project, take_rows
from captionzoo.zoo.recurrence import run_along
from captionzoo.zoo.registry import register


@dataclass(frozen=True)
class BiLstmConfig(WordConfig):
    units: int = 128  # in each direction
    head_units: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("width", "units", "head_units")


class Lstm(keras.layers.LSTM):
    """Keras's weights and sums, with one product a step instead of two."""

    def read(self, words: Tensor) -> Tensor:
        empty = ops.zeros((ops.shape(words)[0], self.units), words.dtype)
        kernel = ops.concatenate([self.cell.kernel, self.cell.recurrent_kernel])
        return run_along(self.advance, kernel, words, [empty, empty])

    def advance(self, kernel: Tensor, word: Tensor, states: list[Tensor]) -> list[Tensor]:
        hidden, cell = states
        gates = project(ops.concatenate([word, hidden], axis=-1), kernel) + self.cell.bias
        write, keep, candidate, show = ops.split(gates, 4, axis=-1)
        cell = ops.sigmoid(keep) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        return [ops.sigmoid(show) * ops.tanh(cell), cell]


class BothWays(keras.Layer):
    """The second half of the outputs runs from a text's last word to its first, so padding comes last in both."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.forward_layer, self.backward_layer = Lstm(units), Lstm(units)

    def build(self, words_shape: Any) -> None:
        self.forward_layer.build(words_shape)
        self.backward_layer.build(words_shape)

    def call(self, words: Tensor, lengths: Tensor) -> Tensor:
        from_the_end = ops.maximum(lengths[:, None] - 1 - ops.arange(ops.shape(words)[1], dtype="int32"), 0)
        backwards = self.backward_layer.read(take_rows(words, from_the_end))
        return ops.concatenate([self.forward_layer.read(words), backwards], axis=-1)


@register("bilstm")
class BiLstm(Classifier):
    Config = BiLstmConfig
    presets: ClassVar = {
        "tiny": {"width": 16, "units": 8, "head_units": 16, "dropout": 0.1, "buckets": 1, "learning_rate": 1e-2},
        "small": {"epochs": 8, "batch_size": 64, "learning_rate": 4e-3},
        "large": {"width": 300, "units": 512, "epochs": 10, "batch_size": 128, "learning_rate": 1e-3},
    }

    def __init__(self, config: BiLstmConfig, **layer_options: Any) -> None:
        super().__init__(config, [config.head_units], **layer_options)
        self.words = WordVectors(config)
        self.lstm = BothWays(config.units)

    def summarize(self, batch: Batch) -> Tensor:
        real = real_tokens(batch)
        return max_pool(self.lstm(self.words(batch["tokens"], real), batch["lengths"]), real)
