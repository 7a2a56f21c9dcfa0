"""The CNN that a captioner trains from scratch."""

import keras
from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import Composite


def cut_patches(pictures: Tensor, patch_size: int) -> Tensor:
    """[pictures, size, size, 3] to [pictures, side, side, patch_size² * 3]."""
    side = pictures.shape[1] // patch_size
    strips = ops.reshape(pictures, (-1, side, patch_size, side, patch_size * 3))
    return ops.reshape(ops.transpose(strips, (0, 1, 3, 2, 4)), (-1, side, side, patch_size**2 * 3))


class ConvStage(Composite):
    """Halves the grid, then refines it with a residual convolution."""

    def __init__(self, channels: int, batch_norm: bool) -> None:
        super().__init__()
        self.widen = keras.layers.Conv2D(channels, 3, padding="same", use_bias=not batch_norm)
        self.refine = keras.layers.Conv2D(channels, 3, padding="same", use_bias=not batch_norm)
        self.widen_norm = _norm(batch_norm)
        self.refine_norm = _norm(batch_norm)

    def call(self, grid: Tensor) -> Tensor:
        grid = self.widen_norm(_max_pool(self.widen(ops.relu(grid))))
        return grid + self.refine_norm(self.refine(ops.relu(grid)))


def _norm(batch_norm: bool) -> keras.Layer:
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5) if batch_norm else keras.layers.Identity()


def _max_pool(grid: Tensor) -> Tensor:
    # Pair by pair. On a CPU, XLA's pooling has a slow gradient, and under its stock flags a bfloat16 reduction between
    # two convolutions comes out as NaN.
    side = grid.shape[1] // 2
    cells = ops.reshape(grid, (-1, side, 2, side, 2, grid.shape[-1]))
    return ops.maximum(*ops.unstack(ops.maximum(*ops.unstack(cells, axis=2)), axis=3))
