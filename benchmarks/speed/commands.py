"""Runs the command line as a user does, and watches its memory."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

CAPTIONZOO = (sys.executable, "-m", "captionzoo")
WATCH_SECONDS = 0.1


def command(*arguments: object) -> dict[str, float]:
    """Its seconds, and the peaks of its and its workers' memory. Anonymous memory leaves out mapped files."""
    line, began, resident, anonymous = [*CAPTIONZOO, *map(str, arguments)], time.perf_counter(), 0, 0
    with (
        subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        watched, ending = psutil.Process(process.pid), pool.submit(process.communicate)
        while not wait([ending], WATCH_SECONDS).done:
            with suppress(psutil.NoSuchProcess):
                family = [each.memory_info() for each in (watched, *watched.children(recursive=True))]
                resident = max(resident, sum(each.rss for each in family))
                anonymous = max(anonymous, sum(each.rss - each.shared for each in family))
    if process.returncode:
        raise SystemExit(f"captionzoo {arguments[0]} failed: {ending.result()[1][-1000:]}")
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "peak_megabytes": resident / 2**20, "anonymous_megabytes": anonymous / 2**20}


def empty_cache(scratch: Path) -> AbstractContextManager[Any]:
    """For processes started within, nothing is prepared, extracted or converted yet. Downloads are kept."""
    return patch.dict(os.environ, CAPTIONZOO_CACHE=str(scratch / "cache"))
