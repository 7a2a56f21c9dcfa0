"""Trains the three captioners on equal budgets, from scratch and on frozen SigLIP, and scores the test split.

python benchmarks/architectures.py FLICKR8K RUNS   # trains into RUNS, or resumes
"""

import sys
from pathlib import Path

import captionzoo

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


if __name__ == "__main__":
    captionzoo.tune_process()
    for row in ROWS:
        print(f"| `{row[0]}` | {row[1]} | {scores(*row, *sys.argv[1:])} |", flush=True)
