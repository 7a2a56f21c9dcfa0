"""Runs a frozen layer on any number of inputs, through a program of one shape."""

import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from captionzoo.pretrained.weights import explaining_mismatch
from captionzoo.runtime.devices import fastest_precision, on_gpu
from captionzoo.runtime.programs import Network, Program

TEXT_BATCH = 4  # a picture alone has rows enough for fast products
GPU_GAIN = 16  # a GPU's batches are this many times as large


class LayerProgram:
    """`load` makes the layer, given a Keras dtype policy. Naming one as `policy` keeps the layer on XLA."""

    def __init__(
        self, name: str, identity: object, load: Callable[[str], Any], batch_size: int = 1, policy: str | None = None
    ) -> None:
        self.program = Program(name, identity, self.network, use_xla=True if policy else None)
        self._load = load
        self._policy = policy
        self._batch_size = batch_size * GPU_GAIN if on_gpu() else batch_size

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        batches = np.resize(inputs, (-(-len(inputs) // self._batch_size), self._batch_size, *inputs.shape[1:]))
        with explaining_mismatch(self.program.name):
            outputs = self.program.map([{"inputs": batch} for batch in batches])
        return np.concatenate([each["outputs"] for each in outputs])[: len(inputs)]

    def network(self) -> Network:
        """From `inputs` to `outputs`."""
        import keras

        if self.program.uses_xla:
            is_exact = self.program.precision == "float32"
            compiled = self._load(self._policy or ("float32" if is_exact else fastest_precision()))
            return Network(lambda batch: {"outputs": compiled(batch["inputs"])})
        layer = self._load("float32")
        matrices = {str(index): weight for index, weight in enumerate(layer.weights) if len(weight.shape) == 2}

        def call(batch: dict[str, Any]) -> dict[str, Any]:
            with keras.StatelessScope([(weight, batch[name]) for name, weight in matrices.items()]):
                return {"outputs": layer(batch["inputs"])}

        return Network(call, matrices)


def lazy_layer(name: str, *arguments: Any) -> Callable[[str], Any]:
    """Makes "module:Class" of this package, given a dtype policy. Only that imports Keras."""
    return lambda policy: pkgutil.resolve_name(f"{__package__}.{name}")(*arguments, policy)
