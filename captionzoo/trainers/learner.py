"""A model with its optimizer and averaged weights, and the compiled functions that move them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.checkpoints.weights import assign_all, named_variables
from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.runtime.compiling import compiled
from captionzoo.runtime.devices import on_gpu
from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.losses import Loss, Sums
from captionzoo.trainers.optimizers import build_optimizer
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel

Part = tuple[list[Tensor], Tensor]  # gradients, and the loss's sums


class Measurer:
    def __init__(self, model: ZooModel, loss: Loss, constants: Batch, xla: bool = True) -> None:
        def sums(batch: Batch) -> Tensor:
            return tf.stack(loss(model(batch | constants), batch, smoothing=0.0, training=False))

        self._sums = compiled(sums, xla)

    def measure(self, batches: Batches) -> dict[str, float]:
        """Mean loss, without smoothing, and accuracy, over one epoch."""
        each = [self._sums(batches.batch(index)).numpy() for index in range(batches.batches_per_epoch)]
        sums = Sums(*np.sum(each, axis=0, dtype=float).tolist())
        return {"loss": sums.loss / sums.count, "accuracy": sums.correct / sums.count}


class Learner:
    """Gradients are compiled for each batch shape and the update just once, so a new shape costs little."""

    def __init__(self, model: ZooModel, loss: Loss, config: TrainingConfig, constants: Batch) -> None:
        self.model, self.loss, self.config = model, loss, config
        self.constants = {name: tf.constant(value) for name, value in constants.items()}
        self.optimizer = build_optimizer(config, model)
        self.averages = [keras.Variable(weight.numpy(), name="average") for weight in model.trainable_weights]
        xla = config.xla == "on" or (config.xla == "auto" and (model.trains_faster_with_xla_on_cpu or on_gpu()))
        self._gradients, self._update, self._add = (compiled(each, xla) for each in (self.gradients, self.update, _add))
        # A small model's kernels are too short to spread over cores, so two batches run abreast instead. Not where
        # a forward pass changes state (dropout's seeds), whose order would then be left to chance.
        self.abreast = 1 if on_gpu() or model.non_trainable_variables else 2
        self._helper = ThreadPoolExecutor(1)
        self.measure = Measurer(model, loss, self.constants, xla).measure
        self._swap = tf.function(self._swap_with_averages, autograph=False)

    def step(self, batches: Sequence[Batch], learning_rate: float) -> Sums:
        return self.apply(self._accumulated(batches), learning_rate)

    def summed_gradients(self, batches: Sequence[Batch]) -> Part:
        held = self._accumulated(batches)
        return held[0] if len(held) == 1 else self._add(held)

    def apply(self, parts: list[Part], learning_rate: float) -> Sums:
        return Sums(*self._update(parts, np.float32(learning_rate)).numpy().tolist())

    def _accumulated(self, batches: Sequence[Batch]) -> list[Part]:
        """Adds the batches' gradients, always in the same order. The last additions are left to the update."""
        held: list[Part] = []
        for start in range(0, len(batches), self.abreast):
            if len(held) > 1:
                held = [self._add(held)]
            first, *others = batches[start : start + self.abreast]
            running = [self._helper.submit(self._gradients, batch) for batch in others]
            held += [self._gradients(first), *(job.result() for job in running)]
        return held

    def gradients(self, batch: Batch) -> Part:
        with tf.GradientTape() as tape:
            outputs = self.model(batch | self.constants, training=True)
            sums = self.loss(outputs, batch, smoothing=self.config.label_smoothing, training=True)
            scaled = self.optimizer.scale_loss(sums.loss)
        gradients = tape.gradient(scaled, self.model.trainable_weights, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], tf.stack(sums)

    def update(self, parts: list[Part], learning_rate: Tensor) -> Tensor:
        gradients, sums = _add(parts)
        self.optimizer.learning_rate = learning_rate
        count = Sums(*tf.unstack(sums)).count
        self.optimizer.apply([gradient / count for gradient in gradients])
        # A short memory at first, or a short run would end close to its random start.
        steps = tf.cast(self.optimizer.iterations, "float32")
        decay = tf.minimum(steps / (steps + 9), self.config.averaging)
        for average, weight in zip(self.averages, self.model.trainable_weights, strict=True):
            average.assign(decay * average + (1 - decay) * weight)
        return sums

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """The model holds its averaged weights inside this block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap_with_averages(self) -> None:
        for average, weight in zip(self.averages, self.model.trainable_weights, strict=True):
            held = tf.identity(weight.value)
            weight.assign(average)
            average.assign(held)

    def state(self) -> Arrays:
        return {name: variable.numpy() for name, variable in self._state_variables().items()}

    def restore(self, state: Arrays) -> None:
        assign_all(self._state_variables(), state)

    def _state_variables(self) -> dict[str, keras.Variable]:
        variables = named_variables(self.model)
        averages = dict(zip(map(id, self.model.trainable_weights), self.averages, strict=True))
        return (
            {f"model/{name}": variable for name, variable in variables.items()}
            | {f"average/{name}": averages.get(id(variable), variable) for name, variable in variables.items()}
            | {f"optimizer/{index}": variable for index, variable in enumerate(self.optimizer.variables)}
        )


def _add(parts: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *tensors: tf.add_n(tensors), *parts)
