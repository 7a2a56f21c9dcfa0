"""Feeds batches to the loop through tf.data, from its threads or from worker processes."""

import itertools
import logging
import threading
import time
from collections.abc import Generator
from typing import Any, Protocol

import numpy as np

from captionzoo.data_pipeline.workers import ordered_map, usable_cores

log = logging.getLogger(__name__)

LOOK_AHEAD = 4
TRIAL = range(10, 60)  # the batches over which threads are timed
TOLERATED_WAIT = 0.05
MIN_CORES_FOR_WORKERS = 4  # with fewer, a worker only takes a core from the model
MAX_WORKERS = 8


class Batches(Protocol):
    """A batch is a pure function of its index, so resuming and any number of workers give the same ones."""

    @property
    def batches_per_epoch(self) -> int: ...

    def batch(self, index: int) -> dict[str, np.ndarray]: ...


class Feed:
    """Endless batches from `start` on. Unless told how many `workers`, it moves to them only if threads fall behind."""

    def __init__(self, batches: Batches, start: int, workers: int | None) -> None:
        self._batches, self._start, self._taken = batches, start, 0
        self._on_trial = workers is None and usable_cores() >= MIN_CORES_FOR_WORKERS
        self._stream = _stream(batches, start, workers or 0)
        self._trial_began = self._waited = 0.0

    def __next__(self) -> dict[str, Any]:
        asked = time.perf_counter()
        if self._on_trial and self._taken == TRIAL.start:
            self._trial_began, self._waited = asked, 0.0
        elif (
            self._on_trial and self._taken == TRIAL.stop and self._waited > TOLERATED_WAIT * (asked - self._trial_began)
        ):
            workers = min(usable_cores() // 2, MAX_WORKERS)
            log.debug("Input is falling behind; moving it to %d worker processes.", workers)
            self._stream.close()
            self._stream = _stream(self._batches, self._start + self._taken, workers)
        batch = next(self._stream)
        self._taken += 1
        self._waited += time.perf_counter() - asked
        return batch

    def close(self) -> None:
        self._stream.close()


def _stream(batches: Batches, start: int, workers: int) -> Generator[dict[str, Any], None, None]:
    import tensorflow as tf  # here, because workers import this module

    signature = {name: tf.TensorSpec([None] * array.ndim, array.dtype) for name, array in batches.batch(start).items()}
    made = ordered_map(batches.batch, itertools.count(start), workers)
    in_use = threading.Lock()  # tf.data's thread may be inside `made` when this one closes it
    failures: list[Exception] = []

    def take() -> dict[str, np.ndarray] | None:
        with in_use:
            try:
                return next(made, None)
            except Exception as failure:  # tf.data would turn it into a status string
                failures.append(failure)
                return None

    dataset = tf.data.Dataset.from_generator(lambda: iter(take, None), output_signature=signature)
    prefetched = iter(dataset.prefetch(LOOK_AHEAD))
    try:
        yield from prefetched
    finally:
        with in_use:
            made.close()
        # Run dry before it is dropped: its destructor holds the GIL and waits for a thread that may need it.
        list(prefetched)
    raise failures[0]
