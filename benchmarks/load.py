"""Many clients caption photos through `captionzoo serve`, and the Python API captions the same photos in batches.

    python benchmarks/load.py PHOTO_FOLDER [--run RUN] [--clients 16] [--seconds 120]

An answer counts as another picture's unless its caption and score are those that the Python API gave for its own.
The exit status is 1 if any answer is wrong or is not a 200.
"""

import argparse
import http.client
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from captionzoo.data_pipeline.pictures import find_pictures
from captionzoo.inference.captioner import Candidate, Captioner

PICTURES = 64  # two of the Python API's full batches
SCORE_TOLERANCE = 1e-3  # sums come in another order in a batch of another size


def python_rate(captioner: Captioner, pictures: list[bytes], seconds: float) -> tuple[float, float]:
    """Pictures a second, and CPU seconds a picture."""
    start, cpu_start, done = time.perf_counter(), time.process_time(), 0
    while time.perf_counter() - start < seconds:
        done += len(captioner.candidates(pictures))
    return done / (time.perf_counter() - start), (time.process_time() - cpu_start) / done


@contextmanager
def served(run: str | None) -> Iterator[tuple[str, psutil.Process]]:
    line = [sys.executable, "-m", "captionzoo", "serve", "--port", "0", *(["--run", run] if run else [])]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout and server.stderr
            url = server.stdout.readline().split()
            while not (said := server.stderr.readline()).startswith("Ready"):
                assert said, "The server has stopped."
                print(said, end="", file=sys.stderr)
            ThreadPoolExecutor(1).submit(sys.stderr.writelines, server.stderr)
            yield urlsplit(url[-1]).netloc, psutil.Process(server.pid)
        finally:
            server.terminate()


def client(address: str, cases: list[tuple[bytes, list[Candidate]]], seed: int, end: float) -> list[tuple[str, float]]:
    """Each request's outcome and seconds."""
    outcomes, rng = [], random.Random(seed)
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        while (start := time.perf_counter()) < end:
            picture, expected = rng.choice(cases)
            connection.request("POST", "/api/caption", picture)
            response = connection.getresponse()
            content = response.read()
            outcome = verdict(json.loads(content), expected) if response.status == 200 else str(response.status)
            outcomes.append((outcome, time.perf_counter() - start))
    return outcomes


def verdict(answer: dict, expected: list[Candidate]) -> str:
    best = answer["candidates"][0]
    tied = [each.text for each in expected if abs(each.score - best["score"]) < SCORE_TOLERANCE]
    return "right" if best["caption"] in tied and abs(expected[0].score - best["score"]) < SCORE_TOLERANCE else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--run", help="default: the default captioner")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    arguments = parser.parse_args()

    pictures = [path.read_bytes() for path in find_pictures(arguments.photos)[:PICTURES]]
    captioner = Captioner.load(arguments.run)
    cases = list(zip(pictures, captioner.candidates(pictures), strict=True))
    batch_rate, batch_cpu = python_rate(captioner, pictures, arguments.seconds / 4)

    with served(arguments.run) as (address, server), ThreadPoolExecutor(arguments.clients) as pool:
        start, cpu_start = time.perf_counter(), sum(server.cpu_times()[:2])
        end = start + arguments.seconds
        clients = [pool.submit(client, address, cases, seed, end) for seed in range(arguments.clients)]
        megabytes = []
        while time.perf_counter() < end:
            time.sleep(0.5)
            megabytes.append(server.memory_info().rss / 1e6)
        outcomes, latencies = zip(*(pair for each in clients for pair in each.result()), strict=True)
        seconds, server_cpu = time.perf_counter() - start, sum(server.cpu_times()[:2]) - cpu_start

    counts, quarter = Counter(outcomes), len(megabytes) // 4
    figures = {
        "answers": dict(counts),
        "distinct_captions": len({expected[0].text for _, expected in cases}),
        "server_pictures_per_second": round(counts["right"] / seconds, 2),
        "python_pictures_per_second": round(batch_rate, 2),
        "ratio": round(counts["right"] / seconds / batch_rate, 3),
        "server_cpu_ms_per_picture": round(1000 * server_cpu / len(outcomes), 2),
        "python_cpu_ms_per_picture": round(1000 * batch_cpu, 2),
        "median_latency_seconds": round(statistics.median(latencies), 3),
        "worst_latency_seconds": round(max(latencies), 3),
        "megabytes_by_quarter": [round(statistics.median(megabytes[at * quarter :][:quarter])) for at in range(4)],
        "peak_megabytes": round(max(megabytes)),
    }
    print(json.dumps(figures, indent=1))
    return int(counts["right"] < len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
