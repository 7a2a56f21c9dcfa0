"""AdamW and LAMB from Keras, our Muon, and RectifiedAdam, which Keras lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
from keras import ops

from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.muon import Muon
from captionzoo.zoo.contracts import Tensor, ZooModel


class RectifiedAdam(keras.optimizers.Adam):
    """Liu et al., 2020: plain momentum until the second moment's variance is tractable, then Adam scaled to fit it."""

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            keras.optimizers.Optimizer.build(self, variables)
            self.means, self.squares = self.add_optimizer_variables(variables, ["momentum", "velocity"])

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        step = ops.cast(self.iterations + 1, "float32")
        mean = self.beta_1 * self.means[index] + (1 - self.beta_1) * gradient
        square = self.beta_2 * self.squares[index] + (1 - self.beta_2) * ops.square(gradient)
        self.assign(self.means[index], mean)
        self.assign(self.squares[index], square)

        limit = 2 / (1 - self.beta_2) - 1
        decayed = self.beta_2**step
        length = limit - 2 * step * decayed / (1 - decayed)
        rectifier = ops.sqrt(ops.relu((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)))
        scale = ops.where(length > 5, rectifier / (ops.sqrt(square / (1 - decayed)) + self.epsilon), 1.0)
        self.assign_sub(variable, learning_rate * scale * mean / (1 - self.beta_1**step))


def build_optimizer(config: TrainingConfig, model: ZooModel) -> keras.Optimizer:
    """The optimizer that the settings name. Vectors, such as biases and norms' scales, do not decay."""
    kinds: dict[str, Any] = {
        "adamw": keras.optimizers.AdamW,
        "muon": partial(Muon, product_dtype="bfloat16" if model.compute_dtype == "bfloat16" else "float32"),
        "lamb": keras.optimizers.Lamb,
        "radam": RectifiedAdam,
    }
    optimizer = kinds[config.optimizer](
        float(config.learning_rate),
        beta_2=0.98,
        epsilon=1e-8,
        weight_decay=config.weight_decay,
        global_clipnorm=config.clip_norm or None,
    )
    optimizer.exclude_from_weight_decay([weight for weight in model.trainable_weights if weight.ndim < 2])
    return optimizer


class LossScale:
    """Dynamic loss scaling, for float16. Keras's own wraps the optimizer, which would tie a run to its precision."""

    STEPS_BETWEEN_DOUBLINGS = 2000

    def __init__(self) -> None:
        # Gradients are of a sum over thousands of tokens, which is most of the usual scale already.
        self.factor = keras.Variable(16.0, dtype="float32", trainable=False, name="loss_scale")

    @contextmanager
    def guarding(self, gradients: list[Tensor], optimizer: keras.Optimizer, model: ZooModel) -> Iterator[None]:
        """If a gradient has overflowed, undoes the update made inside this block and halves the scale."""
        finite = ops.all(ops.stack([ops.all(ops.isfinite(gradient)) for gradient in gradients]))
        before = [(variable, ops.copy(variable)) for variable in [*optimizer.variables, *model.trainable_weights]]
        yield
        for variable, value in before:
            variable.assign(ops.where(finite, variable.value, value))
        doubles = ops.equal(ops.mod(optimizer.iterations, self.STEPS_BETWEEN_DOUBLINGS), 0)
        self.factor.assign(self.factor * ops.where(finite, ops.where(doubles, 2.0, 1.0), 0.5))
