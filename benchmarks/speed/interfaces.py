"""Each task's work through each interface. An item is a photo's path, or a sentence."""

import atexit
import itertools
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import requests

import captionzoo
from benchmarks.speed.commands import CAPTIONZOO
from benchmarks.speed.contest import peak_megabytes
from benchmarks.speed.corpus import write_table

VOICE = "sincerity"
CLIENTS = 4  # the most that may wait for a post
SAVED_MODEL_BATCH = 32

Answer = Callable[[Sequence[Any]], object]


def calls(load: Callable[[], Answer], items: Sequence[Any]) -> dict[str, float]:
    """Loading, the first item, another on its own, and all of them, with whatever they still have to compile."""
    marks = [time.perf_counter()]
    answer = load()
    for chosen in (items[:1], items[1:2], items):
        marks.append(time.perf_counter())
        answer(chosen)
    seconds = [end - start for start, end in itertools.pairwise([*marks, time.perf_counter()])]
    servers = [Path(f"/proc/{child.pid}/status").read_text() for child in psutil.Process().children()]
    peaks = [int(status.partition("VmHWM:")[2].split()[0]) / 1024 for status in servers]
    figures = dict(zip(("load_seconds", "first_seconds", "one_seconds", "seconds"), seconds, strict=True))
    return figures | {"peak_megabytes": max([peak_megabytes(), *peaks])}


def python(task: str, run: Path | None, folder: Path) -> Answer:
    if task == "caption":
        return captionzoo.Captioner.load(run).captions
    if task == "emotion":
        return captionzoo.EmotionClassifier.load(run).classify
    if task == "meme":
        memes = captionzoo.MemeMaker(run)
        return lambda texts: [memes.write(text, folder / "meme.png", overwrite=True) for text in texts]
    posts = captionzoo.PostMaker(run)
    return lambda texts: [posts.write(about=text, voice=VOICE, n=1) for text in texts]


def command_line(task: str, run: Path | None, folder: Path, items: Sequence[Any]) -> list[object]:
    line: list[object] = [task, *(["--run", run] if run else [])]
    if task in ("caption", "emotion"):
        return [*line, "--", *items]
    table = write_table(folder / "items.csv", ["text"], zip(items))
    if task == "meme":
        many = ["--out", folder / "memes", "--sentences", table]
        return line + (many if items[1:] else ["--out", folder / "one.png", "--", *items])
    many = ["--batch", table, "--text-column", "text"]
    return [*line, "--voice", VOICE, "-n", 1, *(many if items[1:] else ["--about", *items])]


def http(task: str, run: Path | None, folder: Path) -> Answer:
    naming_run = ["--run" if task == "caption" else f"--{task}-run", str(run)] if run else []
    line = [*CAPTIONZOO, "serve", "--port", "0", "--json", *naming_run]
    server = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    atexit.register(server.terminate)
    assert server.stdout and server.stderr
    if not any(said.startswith("Ready") for said in server.stderr):
        raise SystemExit("captionzoo serve has stopped.")
    url, session = f"{json.loads(server.stdout.readline())['url'].rstrip('/')}/api/{task}", requests.Session()
    session.trust_env = False  # no proxy

    def ask(item: Any) -> None:
        asked = {"text": item, "count": 1} if task == "meme" else {"about": item, "voice": VOICE, "n": 1}
        session.post(url, **{"data": item.read_bytes()} if task == "caption" else {"json": asked}).raise_for_status()

    return lambda items: list(ThreadPoolExecutor(CLIENTS).map(ask, items))


def saved_model(task: str, run: Path | None, folder: Path) -> Answer:
    """An exported meme captioner or writer gives only words: no picture, and no checks."""
    import tensorflow as tf

    model = tf.saved_model.load(folder / "export")

    def serve(items: Sequence[Any]) -> None:
        if task == "caption":
            inputs = {"images": [path.read_bytes() for path in items]}
        elif task == "post":
            inputs = {"briefs": [f"Voice: {VOICE}\nNews: {text}" for text in items]}
        else:
            inputs = {"texts": items} | dict.fromkeys(
                ("emotions", "forms") if task == "meme" else (), [""] * len(items)
            )
        model.signatures["serving_default"](**{name: tf.constant(value) for name, value in inputs.items()})

    size = SAVED_MODEL_BATCH
    return lambda items: [serve(items[start : start + size]) for start in range(0, len(items), size)]


LOADERS = {"python": python, "http": http, "saved-model": saved_model}
