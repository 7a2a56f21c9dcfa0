"""The emotion classifiers and the meme GRU, beside the same models in PyTorch, in sentences a second.

MODEL-train  the small preset, both sides on the same length-bucketed batches, made beforehand
MODEL-256    from texts to probabilities or memes: `EmotionClassifier.classify`, or `MemeCaptioner.drafts`
MODEL-1      the same, a sentence at a time

Our default is int8. A work ending in "-float32" has both sides in float32.
The classifiers are untrained, and the GRU writes with the bundled weights.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.contest import Entry, Result, detail, in_own_process, late, ratio, wanted
from benchmarks.speed.corpus import spread
from benchmarks.speed.handover import disagreement
from benchmarks.speed.training import PRECISIONS, compare
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import read_labelled
from captionzoo.data_pipeline.readers.pairs import read_pairs

MEMES = Path(__file__).parents[2] / "recipes" / "corpora" / "memes"
GRU = "gru-attention"
STEPS = {"text-cnn": 16, "bilstm": 16, "frozen-encoder": 16, "bert": 4, GRU: 16}
MANY, SINGLES = 256, 16
MAX_DISAGREEMENT = 0.2  # rounding to bfloat16 moves an untrained model's output, and flips a search's near-ties


def run(scratch: Path, emotion: Path, only: Sequence[str] = (), sides: Sequence[str] = ()) -> None:
    for model, job in itertools.product(STEPS, ("train", MANY, 1)):
        work, folder, data = f"{model}-{job}", scratch / model, MEMES if model == GRU else emotion
        if not wanted(work, only):
            continue
        if not folder.exists() and (model != GRU or job == "train"):
            in_own_process(late("ours:hand_over_text_model", model, data, folder, STEPS[model]))
        settings = {
            f"pytorch-{precision}-{'compiled' if compiled else 'eager'}": (precision, compiled)
            for precision in PRECISIONS
            for compiled in (True, False)
        }
        if job == "train":
            contestants = {"captionzoo": late("ours:training_on_same_batches", model, data, folder)}
            contestants |= {name: late("pytorch.loop:training", folder, "same", *how) for name, how in settings.items()}
            compare(work, "sentences", contestants, sides, seconds=1)
        else:
            results = compare(work, "sentences", inference(model, data, folder, job, settings), sides, seconds=1)
            check_agreement(work, results)
            compare_precisions(work, results)


def inference(
    model: str, data: Path, folder: Path, size: int, settings: dict[str, tuple[str, bool]]
) -> dict[str, Callable[[], Entry]]:
    if model == GRU:
        folder, ours, theirs = Run.find(None, "meme").folder, "ours:meme_writer", "pytorch.gru:meme_writer"
        inputs: list[Any] = [(pair.sentence, pair.emotion, pair.form) for pair in read_pairs(data)["test"]]
    else:
        ours, theirs = "ours:classifier", "pytorch.classifiers:classifier"
        inputs = [example.text for example in read_labelled(data)]
    chosen = spread(inputs, max(size, SINGLES))
    calls = [chosen[start : start + size] for start in range(0, len(chosen), size)]
    loaders = {"captionzoo": late(ours, folder, "int8"), "captionzoo-float32": late(ours, folder, "float32")}
    loaders |= {name: late(theirs, folder, *how) for name, how in settings.items()}
    return {name: partial(answering, load, calls) for name, load in loaders.items()}


def answering(load: Callable[[], Callable[[list[Any]], list[Any]]], calls: list[list[Any]]) -> Entry:
    answer, answers = load(), []

    def work() -> int:
        answers[:] = [found for inputs in calls for found in answer(inputs)]
        return len(answers)

    return Entry(work, lambda: answers, warm_up_calls=1)


def compare_precisions(work: str, results: dict[str, Result]) -> None:
    theirs = [result for name, result in results.items() if name.startswith("pytorch-float32")]
    if theirs and (ours := results.get("captionzoo-float32")):
        ratio(f"{work}-float32", "pytorch-float32", ours, theirs)


def check_agreement(work: str, results: dict[str, Result]) -> None:
    for name in sorted(results.keys() - {"captionzoo-float32"}) if "captionzoo-float32" in results else ():
        mine, theirs = np.array(results["captionzoo-float32"].answer), np.array(results[name].answer)
        error = float(np.mean(mine != theirs)) if work.startswith(GRU) else disagreement(mine, theirs)
        detail(work=work, row=name, disagreement=error)
        if not error <= MAX_DISAGREEMENT:
            raise SystemExit(f"{name} does not do the same work as we do in {work}.")
