"""The `Backend` on JAX."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import keras
from keras.src.backend import compute_output_spec

from captionzoo.runtime.backend import Gpu
from captionzoo.runtime.overlay import Overlay


def compiled(function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
    """JAX compiles only pure functions, so a first trace finds the variables, which then become arguments."""
    program = _Program(function, [], [])

    def call(*inputs: Any) -> Any:
        nonlocal program
        while True:
            try:
                return program(inputs)
            except _MoreVariables as found:
                program = _Program(function, *found.args)

    return call


class _MoreVariables(Exception):
    """A trace has met variables that were not among its arguments."""


class _Program:
    def __init__(self, function: Callable[..., Any], read: list[keras.Variable], assigned: list[keras.Variable]):
        self.function = function
        self.read = read
        self.assigned = assigned
        self.jitted = jax.jit(self.pure, donate_argnums=1)

    def __call__(self, inputs: tuple[Any, ...]) -> Any:
        # Past `value` and `assign`, whose checks on a thousand variables would take longer than a step on a GPU.
        outputs, values = self.jitted(
            [variable._value for variable in self.read], [variable._value for variable in self.assigned], inputs
        )
        for variable, value in zip(self.assigned, values, strict=True):
            variable._value = value
        return outputs

    def pure(self, read: list[Any], assigned: list[Any], inputs: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        known = self.read + self.assigned
        with Overlay(zip(known, read + assigned, strict=True)) as overlay:
            outputs = self.function(*inputs)
        all_assigned = {id(variable): variable for variable in self.assigned} | overlay.assigned
        met = {id(variable): variable for variable in known} | overlay.read | all_assigned
        if len(met) > len(known) or len(all_assigned) > len(self.assigned):
            raise _MoreVariables([met[key] for key in met if key not in all_assigned], list(all_assigned.values()))
        return outputs, [overlay.get_current_value(variable) for variable in self.assigned]


def gradients(function: Callable[[], tuple[Any, Any]], variables: Sequence[Any]) -> tuple[list[Any], Any]:
    """What `function` assigns is dropped."""

    def pure(values: list[Any]) -> tuple[Any, Any]:
        with Overlay(zip(variables, values, strict=True)):
            return function()

    return jax.grad(pure, has_aux=True)([variable.value for variable in variables])


def build_layers(first_call: Callable[[], Any]) -> None:
    """By tracing it. To run it, JAX would compile each operation on its own."""
    compute_output_spec(first_call)


def to_device(array: Any) -> Any:
    """Starts copying an array to the first device."""
    return jax.device_put(array)


def gpus() -> list[Gpu]:
    """The cards that JAX has libraries for."""
    cards = [device for device in jax.local_devices() if device.platform == "gpu"]
    return [Gpu(card.device_kind, int(card.compute_capability.partition(".")[0])) for card in cards]


def is_out_of_memory(error: Exception) -> bool:
    """Whether JAX raised this for lack of memory."""
    return str(error).startswith("RESOURCE_EXHAUSTED")


def tracing(folder: Path) -> AbstractContextManager[Any]:
    """Records a trace for TensorBoard's profiler."""
    return jax.profiler.trace(folder)


def annotated(name: str, step: int | None = None) -> AbstractContextManager[Any]:
    """Names a stretch of a trace."""
    return jax.profiler.TraceAnnotation(name) if step is None else jax.profiler.StepTraceAnnotation(name, step_num=step)
