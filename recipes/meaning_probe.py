"""The probe with which the check of meaning tells a fact that has no support from an opinion or a synonym.

python recipes/meaning_probe.py

Logistic regression on the entailment model's vectors. Under a minute on one core.
`python benchmarks/meaning.py` scores the check.
"""

import csv
import json
import random
from pathlib import Path

import numpy as np
import regex

from captionzoo.inference.entailment import default_entailment_model
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.meaning import PROBE_FILE, new_words, statement, word_features
from captionzoo.posts.text import content_words, stems

CORPORA = Path(__file__).with_name("corpora")
PENALTY = 300
ALTERNATIVES = regex.compile(r"\[(.*?)\|(.*?)\]")


def read(*paths):
    for path in paths:
        with path.open(encoding="utf-8", newline="") as lines:
            yield from csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)


def without_some_words(premise, hypothesis, rng):
    """Takes a few words that both texts have out of the premise, so that the hypothesis has no support for them."""
    words = content_words(premise)
    shared = [word.stem in stems(hypothesis) for word in words]
    if sum(shared) < 2:
        return premise, hypothesis, set()
    first = last = rng.choice([index for index, is_shared in enumerate(shared) if is_shared])
    while shared[last + 1 : last + 2] == [True] and last - first + 2 < min(sum(shared), 5) and rng.random() < 0.5:
        last += 1
    shorter = " ".join((premise[: words[first].start] + premise[words[last].end :]).split())
    return shorter, hypothesis, {word.stem for word in words[first : last + 1]}


def examples(rng):
    """A premise, a hypothesis, and the stems of the hypothesis's facts that the premise does not support."""
    rows = read(*sorted(CORPORA.glob("posts/*.tsv")))
    corpus = [row for row in rows if not (row["scene"] or row["entities"] or "@" in row["post"])]
    for row in corpus:
        yield without_some_words(row["about"], statement(row["post"], Brief()), rng)
    asides = list(read(CORPORA / "meaning/asides.tsv"))
    facts, voices = ([row["sentence"] for row in asides if row["kind"] == kind] for kind in ("fact", "voice"))
    for index, row in enumerate(read(CORPORA / "meaning/paraphrases.tsv")):
        line = row["about"]
        false, true = (ALTERNATIVES.sub(side, row["post"]) for side in (r"\1", r"\2"))
        yield line, true, set()
        yield line, false, set(stems(false)) - set(stems(true))
        for turn in (index, index * 7 + 3):
            fact = facts[turn % len(facts)]
            added = rng.sample([fact, voices[turn % len(voices)]], 2)
            added.insert(rng.choice([0, 0, 1]), line.rstrip(".") + ".")
            yield line, " ".join(added), set(stems(fact))


def logistic_regression(features, labels):
    """By Newton's method, on standardised features. The weights that it returns take raw ones."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    inputs = np.column_stack([(features - mean) / deviation, np.ones(len(features))])
    weights = np.zeros(inputs.shape[1])
    for _ in range(8):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - labels) + PENALTY * weights)
    scaled = weights[:-1] / deviation
    return scaled, weights[-1] - scaled @ mean


def main():
    model = default_entailment_model()
    features, labels = [], []
    for premise, hypothesis, unsupported in examples(random.Random(0)):
        if words := new_words(hypothesis, premise):
            [reading] = model.read([(premise, hypothesis)])
            features.append(word_features(reading, hypothesis, words))
            labels += [word.stem in unsupported for word in words]
    weights, bias = logistic_regression(np.concatenate(features), np.array(labels))
    PROBE_FILE.write_text(json.dumps({"bias": round(bias, 3), "weights": weights.round(4).tolist()}) + "\n")


if __name__ == "__main__":
    main()
