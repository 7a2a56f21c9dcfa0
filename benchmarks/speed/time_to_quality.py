"""Time to a given dev CIDEr, against a captioner built as keras.io's image-captioning example is.

Both read Flickr8k's training photos through the same frozen ResNet-18. Each clock runs from the start of the process,
and ours from an empty cache. Weights are kept along the way, and caption the dev photos afterwards, greedily.
The peer gets a fixed budget, and its best score is the target.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import captionzoo
from benchmarks.speed.commands import empty_cache
from benchmarks.speed.contest import detail, in_own_process, late, report
from benchmarks.speed.corpus import Photo, photos, write_photos
from captionzoo.evaluation.metrics import caption_metrics

WORK = "time-to-quality"
BACKBONE = "timm/resnet18.a1_in1k"
MAX_WORDS = 24
STEPS_A_MINUTE = 50  # our budget, for each minute of the peer's

Curve = dict[float, list[str]]  # the dev captions after so many seconds


def run(data: Path, scratch: Path, minutes: float = 10) -> None:
    training, held_out = photos(data, "train"), photos(data, "validation")
    table, paths = write_photos(scratch / "training.csv", training), [photo.path for photo in held_out]
    with empty_cache(scratch):
        mine = in_own_process(ours, table, paths, max(round(STEPS_A_MINUTE * minutes), 1), time.time())
    our_scores = scored("captionzoo", mine, held_out)
    theirs = in_own_process(late("keras_example:curve", training, paths, 60 * minutes, time.time()))
    their_seconds, target = max(scored("keras-example", theirs, held_out).items(), key=lambda point: point[1])
    our_seconds = min((seconds for seconds, cider in our_scores.items() if cider >= target), default=None)
    detail(work=WORK, target_cider=target, their_seconds=their_seconds, our_seconds=our_seconds)
    report(WORK, "keras-example", their_seconds / our_seconds if our_seconds else 0)


def scored(name: str, curve: Curve, held_out: list[Photo]) -> dict[float, float]:
    references = [photo.captions for photo in held_out]
    scores = {seconds: float(caption_metrics(captions, references)["cider"]) for seconds, captions in curve.items()}
    detail(work=WORK, row=name, seconds=list(scores), cider=list(scores.values()))
    return scores


def ours(table: Path, held_out: list[Path], steps: int, began: float) -> Curve:
    from captionzoo.checkpoints.weights import assign_all, named_variables, weight_arrays

    checkpoints, folder = {}, table.with_name("run")

    def keeping_weights(model: Any) -> Callable[[], list[str]]:
        """Stands in for the job's sampler, which each validation calls with the averaged weights in place."""

        def keep() -> list[str]:
            checkpoints[time.time() - began] = weight_arrays(model)
            return []

        return keep

    def adjust(job: Any) -> Any:
        return replace(job, validation_batches=None, scorer=None, sampler=keeping_weights)

    captionzoo.train("perceiver", table, folder, steps=steps, settings={"backbone": BACKBONE}, adjust=adjust)

    captioner, curve = captionzoo.Captioner.load(folder), {}
    captioner.model.words.frozen = None  # or every checkpoint would write with the last one's word table
    inputs = captioner.model_inputs([captioner.load_picture(path) for path in held_out])
    for seconds, weights in checkpoints.items():
        assign_all(named_variables(captioner.model), weights)
        curve[seconds] = [
            found[0].text for found in captioner.search(inputs, beams=1, no_repeat=0, max_length=MAX_WORDS)
        ]
    return curve
