"""Scores a classifier on fresh_emotions.tsv, apart for the sentences that name their feeling and those that do not.

    python benchmarks/fresh_emotions.py [RUN]

The sentences are model-written and model-labelled, after the bundled classifier was trained. Never train on them.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

from captionzoo import EmotionClassifier

GROUPS = {"yes": "names its feeling", "no": "has a feeling and names none"}

if __name__ == "__main__":
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    emotions = EmotionClassifier.load(*sys.argv[1:]).classify(row["sentence"] for row in rows)
    right = defaultdict(list)
    for row, emotion in zip(rows, emotions, strict=True):
        for group in ("all", "neutral" if row["emotion"] == "neutral" else GROUPS[row["names_feeling"]]):
            right[group].append(emotion.label == row["emotion"])
    print("| sentences | right | of | accuracy |\n|---|---|---|---|")
    for group, marks in right.items():
        print(f"| {group} | {sum(marks)} | {len(marks)} | {sum(marks) / len(marks):.1%} |")
