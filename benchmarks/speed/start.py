"""Commands in a new process, beside `python -c "import tensorflow"`. These ratios are of times, so lower is better.

caption                 one photo, with a small Perceiver that was trained from scratch
bundled, emotion, ...   the bundled captioner, and each job with its default models
first-JOB               the very first answer, whose programs are still to be built; the models are on disk
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed import contest
from benchmarks.speed.commands import CAPTIONZOO, command, empty_cache
from benchmarks.speed.contest import detail, report, wanted
from benchmarks.speed.corpus import photos
from captionzoo.storage import cache_folder

PEER = "import-tensorflow"


def run(data: Path, scratch: Path, only: Sequence[str] = ()) -> None:
    photo = photos(data, "validation")[0].path
    jobs = {
        "caption": ["caption", photo, "--run", scratch / "run"],
        "bundled": ["caption", photo, "--run", "bundled"],
        "default-caption": ["caption", photo],
        "emotion": ["emotion", "The last train left without me"],
        "meme": ["meme", "The bus is late again", "--out", scratch / "meme.png", "--overwrite"],
        "post": ["post", "--about", "Our autumn blend is back", "--voice", "sincerity"],
        "post-photo": ["post", photo, "--voice", "sincerity"],
    }
    others = {"help": ["--help"], "models": ["models"], "usage-error": ["train"]}
    lines = {work: [*CAPTIONZOO, *map(str, words)] for work, words in (jobs | others).items() if wanted(work, only)}
    if "caption" in lines:
        command("train", "perceiver", "--data", data, "--out", scratch / "run", "--steps", 60, "--set", "buckets=1")
    with empty_cache(scratch):
        for work in filter(jobs.get, lines):
            # Each starts from nothing, and its programs are then kept aside for the turns.
            seconds, megabytes = measured(lines[work], status=0)
            detail(work=f"start-first-{work}", seconds=seconds, peak_megabytes=megabytes)
            shutil.copytree(cache_folder(), scratch / "kept", copy_function=shutil.move, dirs_exist_ok=True)
        shutil.rmtree(cache_folder(), ignore_errors=True)
        shutil.copytree(scratch / "kept", cache_folder(), copy_function=shutil.move)
        lines[PEER] = [sys.executable, "-c", "import tensorflow"]
        turns = [
            {work: measured(line, status=2 if work == "usage-error" else 0) for work, line in lines.items()}
            for _ in range(contest.ROUNDS)
        ]
    times = {work: [turn[work][0] for turn in turns] for work in lines}
    for work, each in times.items():
        median = statistics.median(each)
        spread = [min(each), max(each)]
        detail(work=f"start-{work}", unit="s", median=median, range=spread, peak_megabytes=turns[-1][work][1])
        if work != PEER:
            report(f"start-{work}", PEER, median / statistics.median(times[PEER]))


def measured(line: list[str], status: int) -> tuple[float, float]:
    """Seconds, and the peak of memory in megabytes."""
    began = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read() if process.stderr else ""
        _, ending, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise SystemExit(f"{' '.join(line)} failed: {said[-1000:]}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024
