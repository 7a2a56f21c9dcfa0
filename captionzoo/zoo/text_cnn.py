"""Convolutions of several widths over word vectors, each pooled to its strongest match (Kim, 2014)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from keras import ops

from captionzoo.zoo.classifier import Classifier, WordConfig, WordVectors, max_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import Linear
from captionzoo.zoo.registry import register

KERNEL_SIZES = (4, 5, 7, 8)


@dataclass(frozen=True)
class TextCnnConfig(WordConfig):
    filters: int = 256
    head_units: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("width", "filters", "head_units")


def windows(words: Tensor, size: int) -> Tensor:
    """Joins each word with its neighbours. A product over these trains faster than XLA's convolution on a CPU."""
    length = ops.shape(words)[1]
    padded = ops.pad(words, ((0, 0), ((size - 1) // 2, size // 2), (0, 0)))
    return ops.concatenate([padded[:, start : start + length] for start in range(size)], axis=-1)


@register("text-cnn")
class TextCnn(Classifier):
    Config = TextCnnConfig
    presets: ClassVar = {
        "tiny": {"width": 16, "filters": 8, "head_units": 16, "dropout": 0.1, "buckets": 1, "learning_rate": 1e-2},
        "small": {"epochs": 6, "batch_size": 64},
        "large": {"width": 300, "head_units": 512, "epochs": 10, "batch_size": 128, "learning_rate": 1e-3},
    }

    def __init__(self, config: TextCnnConfig, **layer_options: Any) -> None:
        super().__init__(config, [config.head_units], **layer_options)
        self.words = WordVectors(config)
        self.kernels = [Linear(config.filters) for _ in KERNEL_SIZES]

    def summarize(self, batch: Batch) -> Tensor:
        real = real_tokens(batch)
        words = self.words(batch["tokens"], real)
        matches = [kernel(windows(words, size)) for size, kernel in zip(KERNEL_SIZES, self.kernels, strict=True)]
        return ops.relu(max_pool(ops.concatenate(matches, axis=-1), real))
