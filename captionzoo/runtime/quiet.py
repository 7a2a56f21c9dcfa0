"""Hides what libraries write to standard error from C++."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_redirecting = threading.RLock()


@contextmanager
def hidden_stderr() -> Iterator[None]:
    """TensorFlow's and LiteRT's C++ write notices there that no log level turns off."""
    with _redirecting, Path(os.devnull).open("w") as nowhere:
        sys.stderr.flush()
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr, 2)
            os.close(stderr)
