"""A BERT-family encoder, fine-tuned by learning a change to each of its projections."""

from dataclasses import dataclass
from typing import Any, ClassVar

import keras

from captionzoo.zoo.classifier import mean_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.lora import KernelChange, whole_change
from captionzoo.zoo.text_encoder import EncoderClassifier, EncoderConfig, encode

ABSORBED = "changes_absorbed"  # a key that marks weights which hold the changes already


@dataclass(frozen=True)
class BertConfig(EncoderConfig):
    backbone: str = "FacebookAI/roberta-base"
    dropout: float = 0.1
    rank: int = 16  # 0 changes whole kernels, and wants a tenth of the learning rate


@keras.saving.register_keras_serializable("captionzoo")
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
        self.changes = [KernelChange(*shape, config.rank) for shape in config.projections().values()]

    def absorb_changes(self, pretrained: Batch) -> Batch:
        for name, change in zip(self.config.projections(), self.changes, strict=True):
            pretrained[f"{name}.weight"] += whole_change(change.kernel, change.narrow and change.narrow.kernel)
        return pretrained | {ABSORBED: keras.ops.zeros(())}

    def summarize(self, batch: Batch) -> Tensor:
        changes = dict(zip(self.config.projections(), self.changes, strict=True))
        layers = encode(self.config, batch, None if ABSORBED in batch else lambda name, x: changes[name](x))
        return mean_pool(layers[-1], real_tokens(batch))
