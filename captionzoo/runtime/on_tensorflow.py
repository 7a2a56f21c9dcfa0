"""The `Backend` on TensorFlow."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, cast

import optree
import tensorflow as tf

from captionzoo.runtime.backend import Gpu


def compiled(function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
    """A `tf.function` with a dispatch of its own, since TensorFlow's takes as long as a fifth of a small search."""
    traced = tf.function(function, autograph=False, jit_compile=xla)
    programs: dict[tuple, tuple[Any, list[tf.Tensor]]] = {}

    def call(*inputs: Any) -> Any:
        leaves, nest = optree.tree_flatten(cast("optree.PyTree[Any]", inputs))
        tensors = [tf.convert_to_tensor(leaf) for leaf in leaves]
        key = (nest, *((tensor._shape_tuple(), tensor.dtype) for tensor in tensors))
        if key not in programs:
            program = traced.get_concrete_function(*optree.tree_unflatten(nest, tensors))
            programs[key] = program, program.captured_inputs
        program, captured = programs[key]
        return program._call_flat(tensors, captured)

    return call


def gradients(function: Callable[[], tuple[Any, Any]], variables: Sequence[Any]) -> tuple[list[Any], Any]:
    """Dense ones, and zeros for a variable that the loss does not use."""
    with tf.GradientTape() as tape:
        loss, rest = function()
    found = tape.gradient(loss, [variable.value for variable in variables], unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradient) for gradient in found], rest


def build_layers(first_call: Callable[[], Any]) -> None:
    """By running it."""
    first_call()


def to_device(array: Any) -> Any:
    """A constant is made on the host, and an operation puts its result on the device."""
    return tf.identity(array)


def gpus() -> list[Gpu]:
    """The cards that TensorFlow has libraries for."""
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [Gpu(each.get("device_name", "GPU"), each.get("compute_capability", (0, 0))[0]) for each in details]


def is_out_of_memory(error: Exception) -> bool:
    """Whether TensorFlow raised this for lack of memory."""
    return isinstance(error, tf.errors.ResourceExhaustedError)


def tracing(folder: Path) -> AbstractContextManager[Any]:
    """Records a trace for TensorBoard's profiler."""
    return tf.profiler.experimental.Profile(str(folder))


def annotated(name: str, step: int | None = None) -> AbstractContextManager[Any]:
    """Names a stretch of a trace."""
    return tf.profiler.experimental.Trace(name, **{} if step is None else {"step_num": step, "_r": 1})
