"""An LSTM in each direction over word vectors, pooled to each unit's strongest response."""

from dataclasses import dataclass
from typing import Any, ClassVar

import keras

from captionzoo.zoo.classifier import Classifier, WordConfig, WordVectors, max_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor


@dataclass(frozen=True)
class BiLstmConfig(WordConfig):
    units: int = 128  # in each direction
    head_units: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("width", "units", "head_units")


@keras.saving.register_keras_serializable("captionzoo")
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
        self.lstm = keras.layers.Bidirectional(keras.layers.LSTM(config.units, return_sequences=True, use_cudnn=False))

    def summarize(self, batch: Batch) -> Tensor:
        real = real_tokens(batch)
        return max_pool(self.lstm(self.words(batch["tokens"], real), mask=real), real)
