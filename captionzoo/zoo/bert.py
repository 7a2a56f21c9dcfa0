"""A BERT-family encoder, fine-tuned with an adapter on each of its projections."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from captionzoo.zoo.classifier import mean_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.lora import LoRA
from captionzoo.zoo.registry import register
from captionzoo.zoo.text_encoder import EncoderClassifier, EncoderConfig, encode

MERGED = "adapters_merged"  # a key that marks weights which hold the adapters already


@dataclass(frozen=True)
class BertConfig(EncoderConfig):
    backbone: str = "FacebookAI/roberta-base"
    dropout: float = 0.1
    rank: int = 16  # 0 changes whole kernels, and wants a tenth of the learning rate


@register("bert")
class Bert(EncoderClassifier):
    Config = BertConfig
    trains_faster_with_xla_on_cpu = False  # its steps are no faster, and compiling takes longer
    presets: ClassVar = {
        "tiny": {"backbone": "sentence-transformers/all-MiniLM-L6-v2", "rank": 4, "buckets": 1},
        "small": {"epochs": 3, "buckets": 4, "learning_rate": 1e-3, "weight_decay": 0.01, "label_smoothing": 0.05},
        "large": {"rank": 0, "epochs": 4, "learning_rate": 3e-5, "weight_decay": 0.01, "label_smoothing": 0.05},
    }

    def __init__(self, config: BertConfig, **layer_options: Any) -> None:
        super().__init__(config, [], **layer_options)
        self.changes = [LoRA(*shape, config.rank) for shape in config.projections().values()]

    def merge_adapters(self, pretrained: Batch) -> Batch:
        for name, adapter in zip(self.config.projections(), self.changes, strict=True):
            pretrained[f"{name}.weight"] = pretrained[f"{name}.weight"] + adapter.matrix()
        return pretrained | {MERGED: np.zeros((), "float32")}

    def summarize(self, batch: Batch) -> Tensor:
        adapters = dict(zip(self.config.projections(), self.changes, strict=True))
        layers = encode(self.config, batch, None if MERGED in batch else lambda name, inputs: adapters[name](inputs))
        return mean_pool(layers[-1], real_tokens(batch))
