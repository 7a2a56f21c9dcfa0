"""Answers from a Keras function: on a CPU through a converted LiteRT program, and otherwise through XLA.

Once a program is in the cache, running it imports neither Keras nor a backend.
"""

import logging
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from captionzoo.interruption import check_cancelled
from captionzoo.runtime.backend import backend_name, require_tensorflow
from captionzoo.runtime.devices import lane_count, on_gpu
from captionzoo.runtime.precision import answering_precision
from captionzoo.runtime.program_cache import cached_program
from captionzoo.runtime.quiet import hidden_stderr

log = logging.getLogger(__name__)

MIN_THREADED_BYTES = 20_000_000  # a smaller program's kernels are too short to share among threads
MAX_THREADS = 8
MAX_COPIED_BYTES = 1_000_000_000  # each lane lays out the kernels for itself

Arrays = dict[str, np.ndarray]
Signature = dict[str, tuple[str, tuple[int | None, ...]]]  # each input's type and shape


def prefers_xla() -> bool:
    """A GPU is faster than any program on the CPU, and converting needs TensorFlow."""
    return on_gpu() or backend_name() != "tensorflow"


@dataclass(frozen=True)
class LazyArray:
    """A weight that is read only when it is needed, so that a large model is never in memory whole."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)


class Network(NamedTuple):
    """A function from named tensors to named tensors. It finds `weights` among its inputs."""

    function: Callable[[dict[str, Any]], dict[str, Any]]
    weights: Mapping[str, Any] = {}


class Program:
    """Calls a network on named arrays, from any number of threads.

    `network` is called only if something must be converted or compiled. `identity` is JSON that differs whenever the
    network's weights or settings do; with None, nothing is cached. Each shape of the inputs has a conversion of its
    own, but for the `free_axes` that an input's name, up to any dot, is given.
    """

    def __init__(
        self,
        name: str,
        identity: object,
        network: Callable[[], Network],
        free_axes: Mapping[str, Sequence[int]] | None = None,
        use_xla: bool | None = None,
    ) -> None:
        self.name = name
        self.precision = answering_precision()
        self.uses_xla = prefers_xla() if use_xla is None else use_xla
        self._identity = identity
        self._network = network
        self._free_axes = free_axes or {}
        self._files: dict[str, Path] = {}
        self._idle: dict[tuple[str, int], list[Any]] = defaultdict(list)
        self._building = threading.Lock()

    def __call__(self, inputs: Arrays) -> Arrays:
        return self._run(inputs, lanes=1)

    def map(self, batches: Sequence[Arrays]) -> list[Arrays]:
        """Runs batches of one signature side by side, since most kernels are too short to spread over the cores."""
        if len(batches) < 2:
            return list(map(self, batches))
        key = self.prepare(batches[0])
        copies = lane_count() if self.uses_xla else MAX_COPIED_BYTES // self._files[key].stat().st_size
        lanes = max(min(lane_count(), copies), 1)
        with ThreadPoolExecutor(lanes) as pool:
            return list(pool.map(partial(self._run, lanes=lanes), batches))

    def prepare(self, inputs: Arrays) -> str:
        """Finds or builds the program for inputs like these, and returns its key."""
        check_cancelled()
        signature = self.signature(inputs)
        key = str(signature)
        with self._building:
            if not self.uses_xla and key not in self._files:
                try:
                    self._files[key] = self._find(signature)
                except NotConvertible as error:
                    log.warning("%s does not convert to LiteRT (%s), so it runs on XLA.", self.name, error)
                    self.uses_xla = True
        return key

    def signature(self, inputs: Arrays) -> Signature:
        """With None for each free axis."""
        signature = {}
        for name, array in inputs.items():
            shape: list[int | None] = list(array.shape)
            for axis in self._free_axes.get(name.partition(".")[0], ()):
                shape[axis] = None
            signature[name] = (array.dtype.name, tuple(shape))
        return signature

    def write(self, signature: Signature, path: Path) -> None:
        """Converts the network into a .tflite file."""
        require_tensorflow(f"Converting {self.name}")
        with hidden_stderr():
            from captionzoo.runtime.conversion import convert

        convert(self._network(), signature, self.precision, path)

    def _run(self, inputs: Arrays, lanes: int) -> Arrays:
        key = self.prepare(inputs)
        if self.uses_xla:
            return self._compiled(inputs)
        idle = self._idle[key, lanes]
        try:
            runner = idle.pop()
        except IndexError:
            runner = _open(self._files[key], lanes)
        outputs = runner(**inputs)
        idle.append(runner)
        return outputs

    def _find(self, signature: Signature) -> Path:
        def build(path: Path) -> None:
            log.info("Converting %s into a program for this machine%s.", self.name, ", once" * bool(self._identity))
            self.write(signature, path)

        if self._identity and (path := cached_program([self._identity, signature, self.precision], build)):
            return path
        path = Path(self._scratch.name, f"{len(self._files)}.tflite")
        build(path)
        return path

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory:
        return tempfile.TemporaryDirectory(prefix="captionzoo-", ignore_cleanup_errors=True)

    @cached_property
    def _compiled(self) -> Callable[[Arrays], Arrays]:
        from keras import ops

        from captionzoo.runtime.compiling import compiled

        function, weights = self._network()
        tensors = {name: ops.convert_to_tensor(np.asarray(weight, "float32")) for name, weight in weights.items()}
        program = compiled(function)
        return lambda inputs: {name: np.asarray(output) for name, output in program(inputs | tensors).items()}


class NotConvertible(Exception):
    """The network uses an operation that LiteRT lacks."""


def _open(path: Path, lanes: int) -> Callable[..., Arrays]:
    from ai_edge_litert.interpreter import Interpreter

    is_large = path.stat().st_size > MIN_THREADED_BYTES
    threads = min(max(lane_count() // lanes, 1), MAX_THREADS) if is_large else 1
    with hidden_stderr():
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
    return interpreter.get_signature_runner()
