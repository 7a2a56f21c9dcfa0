"""Compiles a function of Keras models with XLA, on either backend."""

from collections.abc import Callable
from typing import Any

from captionzoo.runtime.backend import backend


def compiled(function: Callable[..., Any], xla: bool = True) -> Callable[..., Any]:
    """A function of nests of arrays, compiled once for each shape. It may read and assign Keras variables.

    Without `xla`, TensorFlow runs it as a plain graph. JAX has no such way.
    """
    return backend().compiled(function, xla)
