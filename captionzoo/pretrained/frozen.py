"""The base of networks that run straight from a checkpoint's weights and are never trained."""

from typing import Any

import keras
import numpy as np
from keras import ops

from captionzoo.pretrained.weights import Weights

Tensor = Any


class FrozenNetwork(keras.layers.Layer):
    """Makes its variables from the checkpoint's values, so no time goes to random initialisation.

    Under a mixed `precision` only the kernels and their products are halved; sums and norms stay in float32.
    """

    def __init__(self, weights: Weights, precision: str) -> None:
        super().__init__(dtype="float32", trainable=False, autocast=False)
        self.product_dtype = keras.DTypePolicy(precision).compute_dtype
        self.tensors = {name: self._variable(name, tensor) for name, tensor in weights}
        self.built = True

    def _variable(self, name: str, tensor: np.ndarray) -> keras.Variable:
        value = ops.convert_to_tensor(tensor)
        if name.endswith(".weight") and tensor.ndim > 1:
            # PyTorch keeps a kernel as [outputs, inputs, ...], and Keras as [..., inputs, outputs].
            value = ops.transpose(ops.cast(value, self.product_dtype), (*range(2, tensor.ndim), 1, 0))
        # Given the value itself, Keras would copy it through NumPy.
        return keras.Variable(
            lambda shape, dtype: value, value.shape, value.dtype.name, trainable=False, autocast=False, name=name
        )

    def linear(self, inputs: Tensor, name: str) -> Tensor:
        kernel = self.tensors[f"{name}.weight"]
        rows = ops.reshape(ops.cast(inputs, self.product_dtype), (-1, kernel.shape[0]))
        outputs = ops.cast(ops.matmul(rows, kernel), "float32") + self.tensors[f"{name}.bias"]
        return ops.reshape(outputs, (-1, *inputs.shape[1:-1], kernel.shape[1]))

    def convolve(self, pictures: Tensor, name: str, stride: int = 1, padding: int = 0) -> Tensor:
        pictures = ops.cast(pictures, self.product_dtype)
        if padding:  # "same" would pad one side more than the other at a stride of 2
            pictures = pad_pictures(pictures, padding)
        products = ops.conv(pictures, self.tensors[f"{name}.weight"], stride)
        return ops.cast(products, "float32") + self.tensors[f"{name}.bias"]


def as_tokens(maps: Tensor) -> Tensor:
    _, rows, columns, width = maps.shape
    return ops.reshape(maps, (-1, rows * columns, width))


def pad_pictures(pictures: Tensor, margin: int) -> Tensor:
    return ops.pad(pictures, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
