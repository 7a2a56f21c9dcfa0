"""A BERT-family encoder, fine-tuned by learning a change to each of its projections.

With a `rank`, a change is the product of two thin matrices (LoRA; Hu et al., 2021), which spares a CPU the kernels'
gradients and keeps a run to a few megabytes.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import keras

from captionzoo.zoo.classifier import mean_pool, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import Composite, Linear, project
from captionzoo.zoo.text_encoder import EncoderClassifier, EncoderConfig, encode

LOW_RANK_GAIN = 32  # divided by the rank, so that one learning rate suits every rank


@dataclass(frozen=True)
class BertConfig(EncoderConfig):
    backbone: str = "FacebookAI/roberta-base"
    dropout: float = 0.1
    rank: int = 16  # 0 changes whole kernels, and wants a tenth of the learning rate


class KernelChange(Composite):
    """Starts at zero, so that training starts from the pretrained model."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.narrow = Linear(rank) if rank else None
        self.kernel = self.add_weight((rank or inputs, outputs), "zeros", name="kernel")

    def call(self, inputs: Tensor) -> Tensor:
        if self.narrow is not None:
            inputs = self.narrow(inputs) * (LOW_RANK_GAIN / self.narrow.width)
        return project(inputs, self.kernel)


@keras.saving.register_keras_serializable("captionzoo")
class Bert(EncoderClassifier):
    Config = BertConfig
    trains_faster_with_xla_on_cpu = False  # its steps are no faster, and compiling takes longer
    presets: ClassVar = {
        "tiny": {"backbone": "sentence-transformers/all-MiniLM-L6-v2", "rank": 4, "buckets": 1},
        "small": {"epochs": 3, "buckets": 4, "learning_rate": 5e-4, "weight_decay": 0.01, "label_smoothing": 0.05},
        "large": {"rank": 0, "epochs": 4, "learning_rate": 3e-5, "weight_decay": 0.01, "label_smoothing": 0.05},
    }

    def __init__(self, config: BertConfig, **layer_options: Any) -> None:
        super().__init__(config, [], **layer_options)
        self.changes = [KernelChange(*shape, config.rank) for shape in config.projections().values()]

    def summarize(self, batch: Batch) -> Tensor:
        changes = dict(zip(self.config.projections(), self.changes, strict=True))
        layers = encode(self.config, batch, lambda name, inputs: changes[name](inputs))
        return mean_pool(layers[-1], real_tokens(batch))
