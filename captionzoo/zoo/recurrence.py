"""Runs a recurrent cell along a text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops
from keras.src.backend import rnn

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import Linear

Advance = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]  # from a kernel, inputs and states to new states


def run_along(advance: Advance, kernel: Tensor, inputs: Tensor, states: list[Tensor]) -> Tensor:
    """The first state after each place on axis 1.

    Keras's own layers read their kernels inside the loop, and TensorFlow then keeps a copy from every step.
    """
    advance_with_kernel = partial(advance, ops.copy(kernel))  # `convert_to_tensor` would leave it a variable

    def step(now: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        states = advance_with_kernel(now, states)
        return states[0], states

    return rnn(step, inputs, states)[1]


class RestartingCell(keras.Layer):
    """Takes ready-made gate inputs, the last of which is 0 where a packed row begins a new text, and otherwise 1."""

    gate_count: int
    state_count: int

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units
        self.recurrent = Linear(self.gate_count * units)

    def build(self, input_shape: Any) -> None:
        self.recurrent.build((self.units,))

    def call(self, inputs: Tensor, states: list[Tensor]) -> list[Tensor]:
        return self.restart_and_advance(self.recurrent.kernel, inputs, states)

    def restart_and_advance(self, kernel: Tensor, inputs: Tensor, states: list[Tensor]) -> list[Tensor]:
        gates, goes_on = ops.split(inputs, [self.recurrent.width], axis=-1)
        # A gradient for `goes_on` is of no use, and would have every step's states kept once more.
        return self.advance(kernel, gates, [state * ops.stop_gradient(goes_on) for state in states])

    def advance(self, kernel: Tensor, gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError


class Recurrence(keras.Layer):
    def __init__(self, cell: RestartingCell) -> None:
        super().__init__()
        self.cell = cell

    def build(self, input_shape: Any) -> None:
        self.cell.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        cell, empty = self.cell, ops.zeros((ops.shape(inputs)[0], self.cell.units), inputs.dtype)
        return run_along(cell.restart_and_advance, cell.recurrent.kernel, inputs, [empty] * cell.state_count)
