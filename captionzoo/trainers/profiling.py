"""Where a run's time goes, and optionally a trace for TensorBoard's profiler."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from captionzoo.zoo.contracts import Batch

TRACED_STEPS = range(5, 25)  # counting only steps that compile nothing


class Profiler:
    def __init__(self, trace_folder: Path | None = None) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self._trace_folder = trace_folder
        self._tracing = False
        self._shapes: set[tuple] = set()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        with tf.profiler.experimental.Trace(name):
            yield
        self.seconds[name] += time.perf_counter() - began
        self.counts[name] += 1

    @contextmanager
    def step(self, batches: Sequence[Batch]) -> Iterator[None]:
        """A step that meets a new shape counts as compilation."""
        shapes = {tuple(tuple(array.shape) for array in batch.values()) for batch in batches}
        name = "step" if shapes <= self._shapes else "compile"
        self._shapes |= shapes
        if self.counts["step"] not in TRACED_STEPS:
            self.close()
        elif self._trace_folder and not self._tracing:
            tf.profiler.experimental.start(str(self._trace_folder))
            self._tracing = True
        with tf.profiler.experimental.Trace("train", step_num=self.counts["step"], _r=1), self.phase(name):
            yield

    def close(self) -> None:
        if self._tracing:
            tf.profiler.experimental.stop()
            self._tracing = False

    def report(self) -> str:
        total = sum(self.seconds.values())
        lines = [
            f"  {name:<11}{seconds:8.1f} s {seconds / total:6.1%} {1000 * seconds / self.counts[name]:9.1f} ms each"
            for name, seconds in sorted(self.seconds.items(), key=lambda item: -item[1])
        ]
        if self.counts["step"] > TRACED_STEPS.start:
            lines.append(f'To see the trace (needs the "profile" extra): tensorboard --logdir "{self._trace_folder}"')
        else:
            lines.append(f"Too few steps for a trace, which starts after {TRACED_STEPS.start} compiled ones.")
        return "\n".join(["Where the time went:", *lines])
