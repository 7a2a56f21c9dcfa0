"""The bundled judge of voice: a small network on RoBERTa, from real posts that were model-labelled.

    python recipes/bundled_judge.py DATA RUN PACKED

DATA holds the tables that corpora/voices/labels.tsv names. About a CPU-minute on an AMD EPYC (Zen 5).
docs/measuring-posts.md has its accuracy.
"""

import csv
import logging
import sys
from functools import cache
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.posts.metrics.judges import CORPUS_DIGESTS, digests, packed
from captionzoo.posts.metrics.verdicts import judged_text
from captionzoo.posts.text import plain
from captionzoo.posts.training.table import read_examples

LABELS = Path(__file__).parent / "corpora" / "voices" / "labels.tsv"
CORPUS = Path(__file__).parent / "corpora" / "posts"
ENCODER = "FacebookAI/roberta-base@e2da8e2f811d1448a5b465c236feacd80ffbac7b"
SETTINGS = {"backbone": ENCODER, "balance": True, "held_out": 0.15, "learning_rate": 5e-4}


@cache
def rows_of(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter=delimiter))


def labelled_posts(data: Path, split: str) -> list[tuple[str, str]]:
    """Each post with its voice. Rows are numbered as a spreadsheet does."""
    chosen = [each for each in rows_of(LABELS, "\t") if each["split"] == split]
    return [(plain(rows_of(data / each["file"])[int(each["row"]) - 2]["caption"]), each["voice"]) for each in chosen]


def write_corpus_digests() -> None:
    """By which a judge that was trained on the writer's corpus is known, and refused."""
    posts = [each.post for part in (CORPUS, CORPUS / "steady") for each in read_examples(part, 0, str)["train"]]
    CORPUS_DIGESTS.write_text(packed(digests(posts)) + "\n", encoding="ascii")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    data, run, bundled = map(Path, sys.argv[1:])
    table = run.with_suffix(".csv")
    with table.open("w", encoding="utf-8", newline="") as stream:
        rows = [
            (judged_text(post), voice, split)
            for split in ("train", "test")
            for post, voice in labelled_posts(data, split)
        ]
        csv.writer(stream).writerows([("text", "voice", "split"), *rows])
    captionzoo.train("frozen-encoder", table, run, settings=SETTINGS)
    Run(run).pack(bundled)
    write_corpus_digests()
