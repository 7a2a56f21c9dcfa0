"""Where a run's time goes, and a trace for TensorBoard's profiler."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import keras

from captionzoo.runtime.backend import backend
from captionzoo.zoo.contracts import Batch

log = logging.getLogger(__name__)

TRACED_STEPS = range(5, 25)  # counting only steps that compile nothing


class Stopwatch:
    """Adds up the seconds of each phase of training, and names the phases in a trace."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self._shapes: set[tuple] = set()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Times the block."""
        began = time.perf_counter()
        with backend().annotated(name):
            yield
        self.seconds[name] += time.perf_counter() - began
        self.counts[name] += 1

    @contextmanager
    def step(self, batches: Sequence[Batch]) -> Iterator[None]:
        """A step that meets a new shape counts as compilation."""
        shapes = {tuple(tuple(array.shape) for array in batch.values()) for batch in batches}
        name = "step" if shapes <= self._shapes else "compile"
        self._shapes |= shapes
        with backend().annotated("train", self.counts["step"]), self.phase(name):
            yield


class Profiler(keras.callbacks.Callback):
    """Records a trace of a few steps into `folder`, and reports the stopwatch's phases at the end."""

    def __init__(self, stopwatch: Stopwatch, folder: Path) -> None:
        super().__init__()
        self._stopwatch = stopwatch
        self._folder = folder
        self._trace: ExitStack | None = None

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._stopwatch.counts["step"] not in TRACED_STEPS:
            self.close()
        elif self._trace is None:
            self._trace = ExitStack()
            self._trace.enter_context(backend().tracing(self._folder))

    def on_train_end(self, logs: Any = None) -> None:
        self.close()
        seconds = self._stopwatch.seconds
        counts = self._stopwatch.counts
        total = sum(seconds.values())
        lines = [
            f"  {name:<11}{spent:8.1f} s {spent / total:6.1%} {1000 * spent / counts[name]:9.1f} ms each"
            for name, spent in sorted(seconds.items(), key=lambda item: -item[1])
        ]
        if counts["step"] > TRACED_STEPS.start:
            lines.append(f'To see the trace (needs the "profile" extra): tensorboard --logdir "{self._folder}"')
        else:
            lines.append(f"Too few steps for a trace, which starts after {TRACED_STEPS.start} compiled ones.")
        log.info("\n".join(["Where the time went:", *lines]))

    def close(self) -> None:
        """Ends the trace, if one is being recorded."""
        if self._trace is not None:
            self._trace.close()
            self._trace = None
