"""How work is stopped early: by Ctrl-C, by SIGTERM, which is treated the same, or by a caller in another thread."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class Cancelled(Exception):
    """Nobody waits for the result any more."""


@contextmanager
def on_interruption(handler: Any = signal.default_int_handler) -> Iterator[None]:
    """By default both raise KeyboardInterrupt, so that scratch files and workers are cleared away."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, the block's next `check_cancelled` raises."""
    token = _cancellation.set(event)
    try:
        yield
    finally:
        _cancellation.reset(token)


def check_cancelled() -> None:
    """Raises `Cancelled` if this thread's work has been cancelled. Long work calls it between its steps."""
    if (event := _cancellation.get()) and event.is_set():
        raise Cancelled
