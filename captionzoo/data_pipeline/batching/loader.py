"""Feeds batches to the trainer ahead of time, from a thread or from worker processes."""

import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, Protocol

import numpy as np

from captionzoo.data_pipeline.workers import ordered_map, usable_cores

log = logging.getLogger(__name__)

LOOK_AHEAD = 4
TRIAL = range(10, 60)  # the batches over which the thread is timed
TOLERATED_WAIT = 0.05
MIN_CORES_FOR_WORKERS = 4  # with fewer, a worker only takes a core from the model

Place = Callable[[dict[str, np.ndarray]], dict[str, Any]]


class Batches(Protocol):
    """A batch is a pure function of its index, so resuming and any number of workers give the same ones."""

    @property
    def batches_per_epoch(self) -> int: ...

    def batch(self, index: int) -> dict[str, np.ndarray]: ...


class Feed(Iterator[dict[str, Any]]):
    """Endless batches from `start` on, each handed to `place` as soon as it is made, such as to copy it to a GPU.

    Unless told how many `workers`, it moves to them only if its thread falls behind.
    """

    def __init__(self, batches: Batches, start: int, workers: int | None, place: Place = dict) -> None:
        self._batches = batches
        self._start = start
        self._place = place
        self._taken = 0
        self._on_trial = workers is None and usable_cores() >= MIN_CORES_FOR_WORKERS
        self._trial_began = self._waited = 0.0
        self._stream = self._prefetched(workers or 0)

    def __next__(self) -> dict[str, Any]:
        asked = time.perf_counter()
        if self._on_trial and self._taken == TRIAL.start:
            self._trial_began = asked
            self._waited = 0.0
        elif (
            self._on_trial and self._taken == TRIAL.stop and self._waited > TOLERATED_WAIT * (asked - self._trial_began)
        ):
            workers = usable_cores() // 2
            log.debug("Input is falling behind; moving it to %d worker processes.", workers)
            self._stream.close()
            self._stream = self._prefetched(workers)
        batch = next(self._stream)
        self._taken += 1
        self._waited += time.perf_counter() - asked
        return batch

    def close(self) -> None:
        """Ends the thread and the workers."""
        self._stream.close()

    def _prefetched(self, workers: int) -> Generator[dict[str, Any], None, None]:
        made = ordered_map(self._batches.batch, itertools.count(self._start + self._taken), workers)
        with closing(made), ThreadPoolExecutor(1) as thread:
            coming = deque(thread.submit(lambda: self._place(next(made))) for _ in range(LOOK_AHEAD))
            while True:
                yield coming.popleft().result()
                coming.append(thread.submit(lambda: self._place(next(made))))
