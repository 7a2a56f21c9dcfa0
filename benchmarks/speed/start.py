"""Commands in a new process, beside `python -c "import tensorflow"`. These ratios are of times, so lower is better.

caption        one photo, with a small Perceiver that was trained from scratch
first-caption  the same with an empty compile cache, as on the first call after installing
"""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.speed import contest
from benchmarks.speed.commands import CAPTIONZOO, command, empty_cache
from benchmarks.speed.contest import detail, report
from benchmarks.speed.corpus import photos
from captionzoo.storage import cache_folder

PEER = "import-tensorflow"


def run(data: Path, scratch: Path) -> None:
    command("train", "perceiver", "--data", data, "--out", scratch / "run", "--steps", 60, "--set", "buckets=1")
    caption = [*CAPTIONZOO, "caption", str(photos(data, "validation")[0].path), "--run", str(scratch / "run")]
    lines = {
        PEER: [sys.executable, "-c", "import tensorflow"],
        "first-caption": caption,
        "caption": caption,
        "help": [*CAPTIONZOO, "--help"],
        "models": [*CAPTIONZOO, "models"],
        "usage-error": [*CAPTIONZOO, "train"],
    }
    times: dict[str, list[float]] = {work: [] for work in lines}
    with empty_cache(scratch):
        for _ in range(contest.ROUNDS):
            shutil.rmtree(cache_folder(), ignore_errors=True)
            for work, line in lines.items():
                times[work].append(seconds(line, status=2 if work == "usage-error" else 0))
    for work, each in times.items():
        detail(work=f"start-{work}", unit="s", median=statistics.median(each), range=[min(each), max(each)])
        if work != PEER:
            report(f"start-{work}", PEER, statistics.median(each) / statistics.median(times[PEER]))


def seconds(line: list[str], status: int) -> float:
    began, ended = time.perf_counter(), subprocess.run(line, capture_output=True, text=True, check=False)
    if ended.returncode != status:
        raise SystemExit(f"{' '.join(line)} failed: {ended.stderr[-1000:]}")
    return time.perf_counter() - began
