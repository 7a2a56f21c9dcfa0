"""The bundled classifier: MPNet with LoRA, on model-written sentences and a sample of GoEmotions.

    python recipes/bundled_classifier.py GOEMOTIONS_TABLE RUN [FOLDER_TO_PACK_IT_IN]

About 9 CPU-minutes on an AMD EPYC (Zen 5). Validation accuracy 84.4%; its model card has the other scores.

GOEMOTIONS_TABLE is GoEmotions' training split with its labels mapped to the five here. Only a sample is used: it
brings people's own spelling and slang, but its comments are about others far more often than about the writer.
"""

import csv
import logging
import sys
import tempfile
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import Example, read_labelled

BACKBONE = "sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130"
STEPS = 550
SETTINGS = {"backbone": BACKBONE, "rank": 8, "learning_rate": 1e-3, "patience": 0, "averaging": 0}
COMMENTS_PER_LABEL = 100
LONGEST_COMMENT = 80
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
    captionzoo.tune_process()
    goemotions, run, *bundle = sys.argv[1:]
    corpora = Path(__file__).parent / "corpora"
    examples = read_labelled(corpora / "memes") + read_labelled(corpora / "emotions")
    examples += sample(read_labelled(Path(goemotions)))
    examples = list({each.digest: each for each in examples}.values())
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "sentences.csv")
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([Example._fields, *map(with_split, examples)])
        captionzoo.train("bert", table, run, steps=STEPS, settings=SETTINGS)
        print(captionzoo.evaluate(run, table, "validation"))
    if bundle:
        Run(run).pack(*bundle)
