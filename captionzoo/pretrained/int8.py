"""Kernels rounded to int8, with a step for each output. Decoding waits for memory, so it gains what they save."""

from typing import NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

from captionzoo.zoo.changes import whole_change
from captionzoo.zoo.contracts import Tensor

TOP = 127
_ROW_BY_ROW = DotDimensionNumbers(lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[1])


class Int8Kernel(NamedTuple):
    whole: Tensor  # [outputs, inputs]
    steps: Tensor  # [outputs, 1]

    @classmethod
    def of(cls, kernel: Tensor, *change: Tensor) -> "Int8Kernel":
        """Adds a KernelChange's weights first, if given."""
        return cls(*_merge_and_round(kernel, *change))

    def __call__(self, inputs: Tensor) -> Tensor:
        """The outliers among a language model's activations would ruin one int8, so each input goes as two."""
        rows = tf.reshape(inputs, (-1, inputs.shape[-1]))
        coarse, steps = _round(rows)
        fine = tf.round((rows / steps - coarse) * 2 * TOP)
        both = tf.cast(tf.concat([coarse, fine], axis=0), "int8")
        # tf.matmul would widen both sides to int32 first.
        products = xla.dot_general(both, self.whole, _ROW_BY_ROW, preferred_element_type=tf.int32)
        coarse, fine = tf.split(tf.cast(products, "float32"), 2)
        outputs = (coarse + fine / (2 * TOP)) * steps * self.steps[:, 0]
        return tf.reshape(outputs, (-1, *inputs.shape[1:-1], self.whole.shape[0]))


def _round(rows: Tensor) -> tuple[Tensor, Tensor]:
    steps = tf.maximum(tf.reduce_max(tf.abs(rows), axis=-1, keepdims=True), 1e-30) / TOP
    return tf.round(rows / steps), steps


@tf.function(autograph=False, jit_compile=True)
def _merge_and_round(kernel: Tensor, *change: Tensor) -> tuple[Tensor, Tensor]:
    whole, steps = _round(tf.cast(kernel, "float32") + (tf.transpose(whole_change(*change)) if change else 0))
    return tf.cast(whole, "int8"), steps
