"""Muon (Jordan et al., 2024): momentum, made orthogonal before it is applied."""

import math
from collections import defaultdict
from typing import Any

import keras
from keras import ops

from captionzoo.zoo.contracts import Tensor

MOMENTUM = 0.95
# The odd quintics that Newton-Schulz iteration applies to the singular values, which they push towards 1.
QUINTICS = [(3.4445, -4.775, 2.0315)] * 5
ADAM_UPDATE_RMS = 0.2  # updates are scaled to it (Liu et al., 2025), so one learning rate serves both rules


class Muon(keras.optimizers.AdamW):
    """Muon for the kernels of projections and convolutions, and AdamW for tables, gains and biases.

    Keras's own leaves convolutions to AdamW, and iterates on one matrix at a time.
    """

    def __init__(self, *arguments: Any, product_dtype: str = "float32", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.product_dtype = product_dtype

    def _backend_update_step(self, gradients: list[Tensor], variables: list[Any], learning_rate: Tensor) -> None:
        by_shape = defaultdict(list)
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self._get_variable_index(variable)
            weight = self._trainable_variables[index]
            if weight.name != "kernel" or weight.ndim < 2:
                self.update_step(gradient, weight, learning_rate)
                continue
            momentum = MOMENTUM * self._momentums[index] + gradient
            self.assign(self._momentums[index], momentum)
            nesterov = ops.reshape(MOMENTUM * momentum + gradient, (-1, weight.shape[-1]))
            by_shape[tuple(nesterov.shape)].append((weight, nesterov))
        for shape, group in by_shape.items():
            weights, matrices = zip(*group, strict=True)
            updates = orthogonalize(ops.stack(matrices), self.product_dtype)
            updates *= learning_rate * ADAM_UPDATE_RMS * math.sqrt(max(shape))
            for weight, update in zip(weights, ops.unstack(updates), strict=True):
                self.assign_sub(weight, ops.reshape(update, weight.shape))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"product_dtype": self.product_dtype}


def orthogonalize(matrices: Tensor, product_dtype: str = "float32") -> Tensor:
    """Brings the singular values of each of [matrices, rows, columns] near 1, and keeps the singular vectors."""
    if matrices.shape[1] > matrices.shape[2]:
        return ops.swapaxes(orthogonalize(ops.swapaxes(matrices, 1, 2), product_dtype), 1, 2)
    squared_norms = ops.sum(ops.square(matrices), axis=(1, 2), keepdims=True)
    matrices = ops.cast(matrices * ops.rsqrt(squared_norms + 1e-20), product_dtype)
    for linear, cubic, quintic in QUINTICS:
        gram = ops.matmul(matrices, ops.swapaxes(matrices, 1, 2))
        matrices = linear * matrices + ops.matmul(cubic * gram + quintic * ops.matmul(gram, gram), matrices)
    return ops.cast(matrices, "float32")
