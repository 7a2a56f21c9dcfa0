"""Kills each long command at seeded random moments, and compares what it ends with to an unbroken run's result.

XLA_FLAGS= python benchmarks/faults.py [COMMAND...] [--kills 20] [--seed 0]

A killed command is started again as it was. When it gets to its end before the next kill, its result is compared, and
a new round begins from nothing. A quarter of the kills fall in the start-up, and the rest while it is writing.
"""

import argparse
import hashlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.shapes import write_scenes

POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Trial:
    words: str  # it runs in a folder of its own, which also holds its cache
    writes: str  # a pattern for the files that change while it works
    result: Callable[[Path], Any]
    kills_per_round: int = 5  # roughly


def contents(folder: Path) -> dict[str, str]:
    """Hidden files count too, so litter is a difference."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
        for path in folder.rglob("*")
    }


def weights(folder: Path) -> Any:
    run = Run(folder / "out")
    state, progress = run.load_latest()
    history = [{name: value for name, value in entry.items() if name != "seconds"} for entry in progress.history]
    arrays = [{name: array.tobytes() for name, array in each.items()} for each in (state, run.best_weights())]
    return arrays, history, progress.best_step, sorted(path.name for path in run.folder.iterdir())


def features(folder: Path) -> Any:
    [store] = folder.glob("cache/features/*.sqlite")
    with closing(sqlite3.connect(store)) as database:
        return sorted(database.execute("SELECT * FROM features")), weights(folder)


def outputs(folder: Path) -> Any:
    ignored = ("cache", str(Path("out/fingerprint.pb")))  # TensorFlow puts a random id in an export's fingerprint
    return {name: digest for name, digest in contents(folder).items() if not name.startswith(ignored)}


def table(folder: Path) -> Any:
    return (folder / "out.csv").read_bytes(), sorted(outputs(folder))


class Sitting:
    """One start of a trial's command."""

    def __init__(self, trial: Trial, folder: Path) -> None:
        self.trial, self.folder, self._seen = trial, folder, None
        self.wrote()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = psutil.Popen(
            [sys.executable, "-m", "captionzoo", *trial.words.split()],
            cwd=folder,
            env=os.environ | {"CAPTIONZOO_CACHE": str(folder / "cache")},
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
        )

    def wrote(self) -> bool:
        """Whether anything has changed since this was last asked."""
        earlier = self._seen
        with suppress(FileNotFoundError):
            self._seen = {path: path.stat().st_mtime_ns for path in self.folder.glob(self.trial.writes)}
        return self._seen != earlier

    def running(self) -> bool:
        time.sleep(POLL_SECONDS)
        if self.process.poll():
            self._errors.seek(0)
            raise AssertionError(f"captionzoo {self.trial.words} failed:\n{self._errors.read().decode()}")
        return self.process.returncode is None

    def kill(self) -> None:
        workers = self.process.children(recursive=True)
        self.process.kill()
        self.process.wait()
        deadline = time.monotonic() + 30
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                while worker.status() != psutil.STATUS_ZOMBIE:
                    assert time.monotonic() < deadline, f"{worker.cmdline()} outlived its parent"
                    time.sleep(0.05)


def withstand(trial: Trial, folder: Path, kills: int, seed: int) -> int:
    """Gives the number of rounds, each of which has ended with the unbroken result."""

    def clear() -> None:
        folder.mkdir(exist_ok=True)
        for path in {*folder.iterdir(), *folder.glob("cache/features")} - {folder / "cache"}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    clear()
    unbroken, began, writes = Sitting(trial, folder), time.monotonic(), []
    while unbroken.running():
        if unbroken.wrote():
            writes.append(time.monotonic() - began)
    expected, draws, rounds = trial.result(folder), random.Random(seed), 0
    longest_delay = 2 * (writes[-1] - writes[0]) / trial.kills_per_round

    while kills:
        clear()
        kills_before = kills
        while True:
            sitting, in_start_up, share = Sitting(trial, folder), draws.random() < 0.25, draws.random()
            while kills and not in_start_up and sitting.running() and not sitting.wrote():
                pass
            moment = time.monotonic() + share * (writes[0] if in_start_up else longest_delay)
            while sitting.running() and (not kills or time.monotonic() < moment):
                pass
            if sitting.process.returncode is not None:
                break
            sitting.kill()
            kills -= 1
        assert trial.result(folder) == expected, f"captionzoo {trial.words} ended with another result in {folder}"
        rounds += kills < kills_before
    return rounds


@contextmanager
def endpoint() -> Iterator[str]:
    """A stand-in for a language model on loopback, whose answer depends only on the request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["Content-Length"]))
            ending = random.Random(request).choice(["Come and try one.", "Save us a seat.", "See you there."])
            choice = {"message": {"content": f"Our pear tarts are back. {ending}"}, "finish_reason": "stop"}
            with suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"choices": [choice] * json.loads(request).get("n", 1)}).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that is killed in mid-request
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def trials(backbone: str, url: str) -> dict[str, Trial]:
    tiny = "--data ../scenes --out out --preset tiny"
    frozen = f"--backbone {backbone} --set xla=off"
    return {
        "prepare": Trial("prepare ../many --out out --workers 1", "out/**/*", outputs),
        "features": Trial(f"train vit-features {tiny} {frozen} --steps 1", "cache/features/*", features, 10),
        "train": Trial(
            f"train perceiver {tiny} --steps 300 --save-every 2 --set dropout=0.1", "out/*.safetensors", weights, 10
        ),
        "export": Trial("export ../run --out out", ".partial-out*", outputs, 2),
        "post": Trial(f"post --batch ../briefs.csv --out out.csv --endpoint {url} --model any", ".out*", table),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="prepare, features, train, export or post")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backbone", default="timm/resnet18.a1_in1k")
    arguments = parser.parse_args()

    root = Path(tempfile.mkdtemp(prefix="captionzoo-faults-"))  # kept if a result differs
    write_scenes(root / "scenes", {"train": 160, "validation": 16})
    write_scenes(root / "many", {"train": 1000})
    briefs = (f"Our pear tarts are back,sincerity,Tart{number}\n" for number in range(60))
    (root / "briefs.csv").write_text("about,voice,hashtags\n" + "".join(briefs))
    with endpoint() as url:
        known = trials(arguments.backbone, url)
        for name in arguments.commands or known:
            if name == "export":
                words = "train perceiver --data scenes --out run --preset tiny --steps 1 --set xla=off"
                training = Sitting(Trial(words, "run", weights), root)
                while training.running():
                    pass
            rounds = withstand(known[name], root / name, arguments.kills, arguments.seed)
            print(f"{name}: {arguments.kills} kills in {rounds} rounds, each with the unbroken result", flush=True)
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
