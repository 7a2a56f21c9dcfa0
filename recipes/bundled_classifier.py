"""The bundled classifier: MiniLM with low-rank changes, on model-written sentences and a sample of GoEmotions.

    python recipes/bundled_classifier.py GOEMOTIONS_TABLE RUN

Two cores of an AMD EPYC (Zen 5). Validation accuracy 82.2%; its model card has the other scores.

GOEMOTIONS_TABLE is GoEmotions' training split with its labels mapped to the five here. Only a sample is used: it
brings people's own spelling and slang, but its comments are about others far more often than about the writer.
"""

import csv
import logging
import sys
import tempfile
from pathlib import Path

import captionzoo
from captionzoo.data_pipeline.readers.labelled import Example, read_labelled

BACKBONE = "sentence-transformers/all-MiniLM-L12-v2@a50ef00143b4d5391434df20ae11632588ac25be"
STEPS = 600
SETTINGS = {"backbone": BACKBONE, "rank": 12, "learning_rate": 1e-3, "patience": 0, "averaging": 0}
COMMENTS_PER_LABEL, LONGEST_COMMENT = 200, 80
VALIDATE_EVERY = 16


def sample(comments: list[Example]) -> list[Example]:
    # Names and religions are masked in brackets there, which no user's sentence has.
    usable = [each for each in comments if len(each.text) <= LONGEST_COMMENT and "[" not in each.text]
    shuffled = sorted(usable, key=lambda each: each.digest)
    labels = sorted({each.label for each in usable})
    return [each for label in labels for each in [one for one in shuffled if one.label == label][:COMMENTS_PER_LABEL]]


def with_split(example: Example) -> Example:
    return example._replace(split="train" if example.digest[0] % VALIDATE_EVERY else "validation")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    goemotions, run = sys.argv[1:]
    corpora = Path(__file__).parent / "corpora"
    examples = read_labelled(corpora / "memes") + read_labelled(corpora / "emotions")
    examples += sample(read_labelled(Path(goemotions)))
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "sentences.csv")
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([Example._fields, *map(with_split, examples)])
        captionzoo.train("bert", table, run, steps=STEPS, settings=SETTINGS)
        print(captionzoo.evaluate(run, table, "validation"))
