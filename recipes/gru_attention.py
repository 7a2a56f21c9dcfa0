"""The bundled meme captioner.

    python recipes/gru_attention.py glove.6B.50d.txt runs/meme              # holds out subjects and a phrasing
    python recipes/gru_attention.py glove.6B.50d.txt runs/all --bundle DIR  # trains on every pair, and packs the run

About 2 CPU-minutes on an AMD EPYC (Zen 5), with a 31,522-word subset of GloVe. docs/memes.md has its scores.

In the corpus a sentence gives its emotion away, so a model would learn to ignore the one that it is told. Some pairs
are therefore repeated with another emotion and its catchphrase. The classifier's sentences join them in frames, which
teaches the model to keep an unfamiliar sentence whole.
"""

import argparse
import csv
import logging
import random
import re
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, fields
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import read_labelled
from captionzoo.data_pipeline.readers.pairs import Pair, read_pairs
from captionzoo.memes.forms import BREAK, EMOTIONS, FRAMES, frames_for, stock_form

CORPORA = Path(__file__).parent / "corpora"
STEPS = 3600
OTHER_MOOD_SHARE = 0.35
SECOND_PERSON_SHARE = 0.6
SECOND_PERSON = {"I am": "you are", "I was": "you were", "I'm": "you're", "I": "you", "me": "you", "my": "your"}
SECOND_PERSON |= {"My": "your", "mine": "yours", "myself": "yourself"}
PLAIN_STATEMENT = r"(?!.*\b(you|your|we|us|our)\b)(I|My|The|Someone|Nobody|There|They|He|She)\b[^,.\"]+\."


def framed(sentence: str, statement: str, emotion: str, rng: random.Random) -> Pair:
    frame, form = rng.choice(list(frames_for(statement, emotion).items()))
    return Pair(sentence, frame.format(statement), emotion, form)


def in_other_moods(pairs: list[Pair], rng: random.Random) -> Iterator[Pair]:
    framing_forms = {form for frames in FRAMES.values() for form in frames.values()}
    for pair in pairs:
        top, _, bottom = pair.meme.partition(BREAK)
        is_statement_over_stock_line = stock_form(BREAK + bottom) and len(top) > 0.7 * len(pair.sentence)
        if is_statement_over_stock_line and pair.form in framing_forms and rng.random() < OTHER_MOOD_SHARE:
            yield framed(pair.sentence, top, rng.choice([each for each in EMOTIONS if each != pair.emotion]), rng)


def from_the_classifiers_sentences(rng: random.Random) -> Iterator[Pair]:
    for sentence, emotion, _ in read_labelled(CORPORA / "emotions"):
        if not sentence.isascii() or " " not in sentence:
            continue
        statement = sentence.rstrip(".!")
        yield framed(sentence, statement, emotion, rng)
        if emotion != "neutral" and re.fullmatch(PLAIN_STATEMENT, sentence) and rng.random() < SECOND_PERSON_SHARE:
            yours = re.sub(rf"\b({'|'.join(SECOND_PERSON)})\b", lambda word: SECOND_PERSON[word[0]], statement)
            yield Pair(sentence, f"that feeling when{BREAK}{yours}", emotion, "that-feeling-when")


def write_table(path: Path) -> None:
    rng = random.Random(0)
    splits = read_pairs(CORPORA / "memes")
    splits["train"] += from_the_classifiers_sentences(rng)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["split", *(field.name for field in fields(Pair))])
        for split, pairs in splits.items():
            table.writerows([split, *astuple(pair)] for pair in [*pairs, *in_other_moods(pairs, rng)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vectors", help="GloVe's 50-number vectors, as text")
    parser.add_argument("out", help="the run folder")
    parser.add_argument("--bundle", type=Path, help="a folder for run.json and the weights in float16")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    captionzoo.tune_process()

    settings = {"vectors": arguments.vectors, "patience": 0, "all_splits": bool(arguments.bundle)}
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "pairs.csv"))
        captionzoo.train("gru-attention", Path(folder, "pairs.csv"), arguments.out, steps=STEPS, settings=settings)
    if arguments.bundle:
        Run(arguments.out).pack(arguments.bundle)
    else:
        print(captionzoo.evaluate(arguments.out, CORPORA / "memes"))
