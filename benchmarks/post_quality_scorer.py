"""Checks CLIPScore against people, and fine-tunes its scorer.

    python benchmarks/post_quality_scorer.py DATA WORK

DATA holds flickr8k/, flickr8k_expert_scores.txt, flickrstyle.csv and social_photos/. About 22 CPU-minutes on an
AMD EPYC (Zen 3), nearly all of them for the photos' features, which are cached.
"""

import csv
import json
import sys
from itertools import combinations
from pathlib import Path

import numpy as np

import captionzoo
from captionzoo.evaluation.clipscore import ClipScorer
from captionzoo.evaluation.metrics import interval

STYLED_PICTURES = {"train": 600, "test": 200}


def tau_c(scores, ratings):
    levels = [np.sort(scores[ratings == level]) for level in np.unique(ratings)]
    concordant_less_discordant = sum(
        np.sum(np.searchsorted(lower, higher, "left") + np.searchsorted(lower, higher, "right") - len(lower))
        for lower, higher in combinations(levels, 2)
    )
    return float(2 * concordant_less_discordant / (len(scores) ** 2 * (len(levels) - 1) / len(levels)))


def agreement(data, scorer=None):
    """Kendall's tau-c with each expert's rating as an item, as Hessel et al. count."""
    lines = (data / "flickr8k" / "Flickr8k.token.txt").read_text("utf-8").splitlines()
    captions = dict(line.split("\t") for line in lines)
    rated = [line.split("\t") for line in (data / "flickr8k_expert_scores.txt").read_text("utf-8").splitlines()]
    rated = [row for row in rated if not row[1].startswith(row[0])]
    pictures = [data / "flickr8k" / "Flicker8k_Dataset" / row[0] for row in rated]
    scores = ClipScorer(scorer).scores(pictures, [captions[row[1]] for row in rated])
    ratings = np.array([row[2:] for row in rated], int)

    def tau(rows, floor=-np.inf):
        return tau_c(np.maximum(scores[rows], floor).repeat(3), ratings[rows].ravel())

    names = np.array([row[0] for row in rated])
    groups, rng = [np.flatnonzero(names == name) for name in np.unique(names)], np.random.default_rng(0)
    draws = [
        tau(np.concatenate([groups[at] for at in rng.integers(len(groups), size=len(groups))])) for _ in range(1000)
    ]
    return {"pairs": len(rated), "tau_c": tau(...), "interval": interval(draws), "clamped": tau(..., floor=0)}


def styled_pairs(data):
    """One caption a picture, humorous and romantic in turn. The corpus's validation pictures are the test."""
    with (data / "flickrstyle.csv").open(encoding="utf-8", newline="") as table:
        rows = {(row["image"], row["voice"]): row for row in csv.DictReader(table)}
    names = sorted({name for name, _ in rows})
    chosen = [rows[name, ("humorous", "romantic")[index % 2]] for index, name in enumerate(names)]
    sides = {
        side: [row for row in chosen if (row["split"] == "train") == (side == "train")][:count]
        for side, count in STYLED_PICTURES.items()
    }
    folder = data / "flickr8k" / "Flicker8k_Dataset"
    return [(folder / row["image"], row["caption"], side) for side in sides for row in sides[side]]


def social_pairs(data):
    """So few that every third is a test."""
    texts = sorted((data / "social_photos").glob("*.txt"))
    return [
        (path.with_suffix(".jpg"), path.read_text("utf-8"), "train" if at % 3 else "test")
        for at, path in enumerate(texts)
    ]


def pairs_table(path, pairs):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("image", "caption", "split"), *pairs])
    return path


if __name__ == "__main__":
    data, work = (Path(word).resolve() for word in sys.argv[1:])
    work.mkdir(parents=True, exist_ok=True)
    print("experts", json.dumps(agreement(data)), flush=True)
    for name, pairs in {"flickrstyle": styled_pairs, "social_photos": social_pairs}.items():
        table, run = work / f"{name}.csv", work / f"scorer-{name}"
        if not table.exists():
            pairs_table(table, pairs(data))
        captionzoo.train("scorer", table, run, reading={"images": str(data)})
        print(name, json.dumps(captionzoo.evaluate(run, table)), flush=True)
    print("experts, after flickrstyle", json.dumps(agreement(data, work / "scorer-flickrstyle")))
