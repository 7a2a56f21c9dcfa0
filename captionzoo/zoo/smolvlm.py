"""SmolVLM (Marafioti et al., 2025): a SmolLM2 in whose prompt a frozen tower's vectors stand for the picture."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import take_rows
from captionzoo.zoo.registry import register
from captionzoo.zoo.smollm import SmolLm, SmolLmConfig

SMALL = "HuggingFaceTB/SmolVLM-256M-Instruct@d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
DEFAULT = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct@4cde9d208e19519c36917aa170fffc7e381aa0ad"
TUNING = {"epochs": 2, "learning_rate": 4e-4, "weight_decay": 0.01, "label_smoothing": 0, "averaging": 0.95}


@dataclass(frozen=True)
class SmolVlmConfig(SmolLmConfig):
    prompt: str = "Write a short caption for this image."  # that the captions are learned as answers to
    picture_vectors: int = 0  # set from the backbone


@register("smolvlm")
class SmolVlm(SmolLm):
    """Its inputs also hold `pictures` [rows, vectors, width]. In a prompt, the token -1 stands for the first."""

    task = "caption"
    Config = SmolVlmConfig
    presets: ClassVar = {
        "tiny": TUNING | {"backbone": SMALL, "batch_size": 2, "rank": 4, "tuned_layers": 4},
        "small": TUNING | {"backbone": DEFAULT, "batch_size": 2, "tuned_layers": 16},
        "large": TUNING | {"backbone": DEFAULT, "batch_size": 16, "rank": 32},
    }

    def embed(self, frozen: Batch, tokens: Tensor) -> Tensor:
        words = super().embed(frozen, ops.maximum(tokens, 0))
        if "pictures" not in frozen:  # past the prompt
            return words
        shown = take_rows(ops.cast(frozen["pictures"], "float32"), ops.maximum(-1 - tokens, 0))
        return words + ops.cast(tokens < 0, "float32")[..., None] * (shown - words)

    def example_batch(self) -> Batch:
        pictures = np.zeros((1, self.config.picture_vectors, self.config.width), "float16")
        return super().example_batch() | {"pictures": pictures}
