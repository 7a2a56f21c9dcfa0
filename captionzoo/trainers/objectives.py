"""What training minimises. An objective gets the model and the batch, so it can add losses or sample."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from keras import ops

from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.runtime.compiling import compiled
from captionzoo.trainers.losses import Loss, Sums
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel


class Objective(Protocol):
    """Returns sums over a batch's real items. It is compiled, so it computes with `keras.ops`.

    It is called inside `model.mode(training)`. With `training` false, it gives the validation loss.
    """

    def __call__(self, model: ZooModel, batch: Batch, training: bool) -> Sums: ...


@dataclass(frozen=True)
class Supervised:
    """A loss on the model's outputs. In training, labels are smoothed, and what layers gave to `add_loss` is added."""

    loss: Loss
    smoothing: float = 0.0

    def __call__(self, model: ZooModel, batch: Batch, training: bool) -> Sums:
        outputs = model(batch, training=training)
        sums = self.loss(outputs, batch, smoothing=self.smoothing if training else 0.0, training=training)
        for added in model.losses if training else ():
            sums = sums._replace(loss=sums.loss + sums.count * ops.sum(ops.cast(added, "float32")))
        return sums


class LossMeter:
    """Measures an objective on held-out batches. `constants` go beside each of them."""

    def __init__(self, model: ZooModel, objective: Objective, constants: Batch, xla: bool = True) -> None:
        def sums(batch: Batch) -> Tensor:
            with model.mode(training=False):
                return objective(model, batch, False).stacked()

        self._sums = compiled(sums, xla)
        self._constants = constants

    def measure(self, batches: Batches) -> dict[str, float]:
        """The mean loss and the accuracy over one epoch."""
        each = [self._sums(batches.batch(index) | self._constants) for index in range(batches.batches_per_epoch)]
        sums = Sums(*np.sum(each, axis=0, dtype=float).tolist())
        return {"loss": sums.loss / sums.count, "accuracy": sums.correct / sums.count}
