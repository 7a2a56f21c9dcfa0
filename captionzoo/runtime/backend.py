"""The one seam between the package and Keras's backends: whatever `keras.ops` cannot say is asked for here.

Importing this module loads neither Keras nor a backend.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from captionzoo.errors import UsageError

NAMES = {"tensorflow": "TensorFlow", "jax": "JAX"}


class Gpu(NamedTuple):
    """A card as the backend sees it."""

    name: str
    generation: int  # the first figure of its compute capability


class Backend(Protocol):
    """What `on_tensorflow` and `on_jax` both offer."""

    def compiled(self, function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
        """A function of nests of arrays, compiled once for each shape. It may read and assign Keras variables."""

    def gradients(self, function: Callable[[], tuple[Any, Any]], variables: Sequence[Any]) -> tuple[list[Any], Any]:
        """`function` returns a loss and anything else. This gives the loss's gradients, and that second part."""

    def build_layers(self, first_call: Callable[[], Any]) -> None:
        """Has the layers that it calls make their weights, in the quickest way."""

    def to_device(self, array: Any) -> Any:
        """Starts copying an array to where the model computes."""

    def gpus(self) -> list[Gpu]:
        """The cards that it can use."""

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the backend raised this for lack of memory."""

    def tracing(self, folder: Path) -> AbstractContextManager[Any]:
        """Records a trace for TensorBoard's profiler."""

    def annotated(self, name: str, step: int | None = None) -> AbstractContextManager[Any]:
        """Names a stretch of a trace."""


def backend_name() -> str:
    """The backend that Keras has, or will take once it is imported."""
    if "keras" in sys.modules:
        return sys.modules["keras"].backend.backend()
    if name := os.environ.get("KERAS_BACKEND"):
        return name
    with suppress(OSError, ValueError, KeyError):
        settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        return json.loads(settings.read_bytes())["backend"]
    return "tensorflow"


@cache
def backend() -> Backend:
    """Loads the backend in use."""
    name = backend_name()
    if name not in NAMES:
        raise UsageError(f"captionzoo runs on TensorFlow or JAX, not on {name}. Set KERAS_BACKEND to one of those.")
    try:
        return cast("Backend", importlib.import_module(f"captionzoo.runtime.on_{name}"))
    except ModuleNotFoundError as error:
        if error.name != "jax":
            raise
        raise UsageError('The JAX backend needs its extra. In the checkout, run: pip install ".[jax]"') from None


def require_tensorflow(feature: str) -> None:
    """Refuses, by name, what only TensorFlow can do."""
    if backend_name() != "tensorflow":
        raise UsageError(f"{feature} needs TensorFlow. Run this with KERAS_BACKEND=tensorflow.")
