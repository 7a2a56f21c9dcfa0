"""A pretrained picture network as one Keras layer, from pixels to a pooled vector and a grid."""

from typing import TYPE_CHECKING

import keras
import numpy as np
from keras import ops

from captionzoo.pretrained.frozen import Tensor

if TYPE_CHECKING:
    from captionzoo.pretrained.backbones import Blueprint


class Backbone(keras.layers.Layer):
    """Maps [pictures, size, size, 3], from 0 to 255, to float32 [pictures, tokens, width].

    Token 0 is the network's pooled vector; the rest are its patches averaged down to the grid, row by row.
    """

    def __init__(self, blueprint: "Blueprint", grid: int, precision: str) -> None:
        super().__init__(dtype="float32", trainable=False)
        self.network = blueprint.network(precision)
        self.mean = np.array(blueprint.mean, "float32") * 255
        self.deviation = np.array(blueprint.deviation, "float32") * 255
        self.averaging = _averaging_matrix(blueprint.patch_side, grid)
        self.built = True

    def call(self, pictures: Tensor) -> Tensor:
        pooled, patches = self.network((ops.cast(pictures, "float32") - self.mean) / self.deviation)
        return ops.concatenate([pooled[:, None], ops.einsum("cp,npw->ncw", self.averaging, patches)], axis=1)


def _averaging_matrix(side: int, grid: int) -> np.ndarray:
    """[cells, patches]. A cell averages every patch that it touches, as in PyTorch's adaptive pooling."""
    cell, patch = np.ogrid[:grid, :side]
    touches = ((patch + 1) * grid > cell * side) & (patch * grid < (cell + 1) * side)
    along_one_axis = touches / touches.sum(axis=1, keepdims=True)
    return np.kron(along_one_axis, along_one_axis).astype("float32")
