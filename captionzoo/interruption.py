"""What Ctrl-C and SIGTERM do. A scheduler's SIGTERM is treated just as the keyboard is."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
