"""Adapts a frozen CLIP or SigLIP to a kind of text, by an adapter on each tower's vector."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor, ZooModel
from captionzoo.zoo.lora import LoRA
from captionzoo.zoo.published import SIGLIP
from captionzoo.zoo.registry import register

_SHARED = {"learning_rate": 1e-4, "label_smoothing": 0, "averaging": 0.9, "precision": "float32"}


@dataclass(frozen=True)
class ScorerConfig:
    backbone: str = SIGLIP  # a hub name or folder
    rank: int = 0  # of each adapter; 0 is a whole matrix
    sharpness: float = 50.0  # multiplies the cosines in the loss
    width: int = 0  # set from the backbone


@register("scorer")
class Scorer(ZooModel):
    """Turns `pictures` and `texts`, both unit vectors [pairs, width], into logits [pictures, texts]."""

    task = "relevance"
    Config = ScorerConfig
    presets: ClassVar = {
        "tiny": _SHARED | {"batch_size": 64, "learning_rate": 1e-2},
        "small": _SHARED | {"batch_size": 1024},
        "large": _SHARED | {"batch_size": 8192},
    }

    def __init__(self, config: ScorerConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.changes = [LoRA(config.width, config.width, config.rank) for _ in ("pictures", "texts")]

    def adapt(self, pictures: Tensor, texts: Tensor) -> list[Tensor]:
        sides = zip((pictures, texts), self.changes, strict=True)
        return [ops.normalize(ops.cast(side, "float32") + ops.cast(adapt(side), "float32")) for side, adapt in sides]

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        pictures, texts = self.adapt(batch["pictures"], batch["texts"])
        return self.config.sharpness * ops.matmul(pictures, ops.transpose(texts))

    def example_batch(self) -> Batch:
        return dict.fromkeys(("pictures", "texts"), np.ones((1, self.config.width), "float32"))
