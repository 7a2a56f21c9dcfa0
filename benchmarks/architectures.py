"""Trains the three captioners on equal budgets, from scratch and on frozen SigLIP, and prints a table of each kind.

python benchmarks/architectures.py scores FLICKR8K RUNS   # trains into RUNS, or resumes; scores the test split
python benchmarks/architectures.py speed FLICKR8K         # needs an idle machine
"""

import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import captionzoo
from captionzoo.data_pipeline.loader import Feed
from captionzoo.hardware import tune_xla
from captionzoo.trainers.sitting import build_learner
from captionzoo.training import plan_job

STEPS = 1500
SOURCES = {
    "scratch": {},
    "frozen": {"backbone": "google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"},
}
ROWS = [(model, source) for source in SOURCES for model in ("perceiver", "vit-features", "cnn-lstm")]


def scores(model: str, source: str, data: str, runs: str) -> str:
    run = Path(runs, f"{model}-{source}")
    captionzoo.train(model, data, run, steps=STEPS, settings=SOURCES[source] | {"patience": 0})
    figures = captionzoo.evaluate(run, data)
    return f"{figures['token_accuracy']:.1%} | {figures['bleu4']:.1f} | {figures['cider']:.1f}"


def speed(model: str, source: str, data: str) -> str:
    """Real captions a second, input included. The median passes over the steps that compile."""
    request, job = plan_job(model, data, **SOURCES[source])
    learner, rates = build_learner(request, job), []
    with closing(Feed(job.training_batches, 0, workers=0)) as feed:
        for _ in range(50):
            began = time.perf_counter()
            sums = learner.step([next(feed) for _ in range(request.training.accumulate)], 1e-4)
            rates.append(sums.examples / (time.perf_counter() - began))
    return f"{statistics.median(rates[10:]):,.0f}"


if __name__ == "__main__":
    tune_xla()
    measure = {"scores": scores, "speed": speed}[sys.argv[1]]
    for row in ROWS:
        print(f"| `{row[0]}` | {row[1]} | {measure(*row, *sys.argv[2:])} |", flush=True)
