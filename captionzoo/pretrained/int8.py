"""Kernels rounded to int8, with a step for each output. Decoding waits for memory, so it gains what they save."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.lora import whole_change

TOP = 127
FEW_ROWS = 8
BLOCK = 64  # a rotation is two small ones: within blocks of this size, and across them
_ROW_BY_ROW = DotDimensionNumbers(lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[1])


class Int8Kernel(NamedTuple):
    whole: Tensor  # [outputs, inputs]
    steps: Tensor  # [outputs, 1]

    @classmethod
    def of(cls, kernel: Tensor, *change: Tensor) -> "Int8Kernel":
        """Adds a KernelChange's weights first, if given."""
        return cls(*_merge_and_round(kernel, *change))

    def __call__(self, inputs: Tensor) -> Tensor:
        rows, steps = _round(_spread(tf.reshape(inputs, (-1, inputs.shape[-1]))))
        rows, count = tf.cast(rows, "int8"), rows.shape[0]
        if count == 1:  # which would miss XLA's fast kernels
            products = _multiply(tf.tile(rows, (2, 1)), self.whole)[:1]
        elif count <= FEW_ROWS:  # XLA lays out the right side anew at every call, so the small side goes there
            products = tf.transpose(_multiply(self.whole, rows))
        else:
            products = _multiply(rows, self.whole)
        outputs = products * steps * self.steps[:, 0]
        return tf.reshape(outputs, (*inputs.shape[:-1], self.whole.shape[0]))


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    """tf.matmul would widen both sides to int32 first."""
    return tf.cast(xla.dot_general(left, right, _ROW_BY_ROW, preferred_element_type=tf.int32), "float32")


def _spread(rows: Tensor) -> Tensor:
    """Rotates the rows, so that an outlier is shared among all their places. Products of rotated rows are unchanged.

    Without this, a language model's outliers would ruin int8 (Ashkboos et al., 2024, QuaRot).
    """
    width = rows.shape[-1]
    inner = math.gcd(width, BLOCK)
    within = tf.matmul(tf.reshape(rows, (-1, inner)), _rotation(inner))
    return tf.reshape(
        tf.matmul(_rotation(width // inner).T, tf.reshape(within, (-1, width // inner, inner))), rows.shape
    )


@cache
def _rotation(size: int) -> np.ndarray:
    """Hartley's transform. Mixed signs come first, or a row's mean would become an outlier."""
    places = np.arange(size)
    angles = 2 * np.pi * np.outer(places, places) / size
    signs = np.where(places**3 % 67 % 2, -1, 1)[:, None]
    return (signs * (np.cos(angles) + np.sin(angles)) / size**0.5).astype("float32")


def _round(rows: Tensor) -> tuple[Tensor, Tensor]:
    steps = tf.maximum(tf.reduce_max(tf.abs(rows), axis=-1, keepdims=True), 1e-30) / TOP
    return tf.round(rows / steps), steps


@tf.function(autograph=False, jit_compile=True)
def _merge_and_round(kernel: Tensor, *change: Tensor) -> tuple[Tensor, Tensor]:
    whole, steps = _round(_spread(tf.cast(kernel, "float32") + (tf.transpose(whole_change(*change)) if change else 0)))
    return tf.cast(whole, "int8"), steps
