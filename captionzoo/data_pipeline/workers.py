"""A pool of worker processes that start clean: they import neither TensorFlow nor the user's script."""

import gc
import itertools
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import loky

from captionzoo.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

LOOK_AHEAD_PER_WORKER = 3
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"), "1"),
    # Otherwise loky takes the pages of a mapped shard for a leak, and restarts the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}

_job: Callable[[Any], Any]  # set in each worker


def usable_cores() -> int:
    """Counting a container's quota and the process's affinity."""
    return loky.cpu_count()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map` in `workers` processes, or in this one for 0. Closing the generator ends the workers.

    `function` is pickled once for each worker, so it may carry state. `items` may be endless.
    """
    if workers == 0:
        yield from map(function, items)
        return
    lifeline, parent_end = Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(function, lifeline), env=_ENVIRONMENT)
    pending: deque[Future[Result]] = deque()
    try:
        submitted = (pool.submit(_run, item) for item in items)
        pending.extend(itertools.islice(submitted, LOOK_AHEAD_PER_WORKER * workers))
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(submitted, 1))
            yield result
    except loky.BrokenProcessPool as error:
        raise UserError(
            "A worker process died, most often for lack of memory. Run the command again with fewer --workers; "
            "--workers 0 does the work in the main process."
        ) from error
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown()
        lifeline.close()
        parent_end.close()


def _start(function: Callable[[Any], Any], lifeline: Connection) -> None:
    global _job
    _job = function
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of sizes that the loader allows
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, they are the parent's to handle
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Connection) -> None:
    wait([lifeline])  # nothing is ever sent, so this returns when the parent's end closes, even on SIGKILL
    os._exit(1)


def _run(item: Any) -> Any:
    result = _job(item)
    if not gc.get_freeze_count():
        gc.freeze()  # loky collects garbage every second, which need not cover what the first job loaded
    return result
