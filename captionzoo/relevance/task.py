"""Fine-tuning and evaluating a scorer. Its towers stay frozen, so a batch of thousands is only their cached vectors."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from captionzoo.checkpoints.rereading import as_first_read
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.trained_on import keep_record, unseen
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan
from captionzoo.data_pipeline.prepared import PreparedData, is_prepared
from captionzoo.data_pipeline.preparing.cached import BACKBONE_THUMBNAIL, open_data, path_key
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.clipscore import ClipScorer
from captionzoo.evaluation.metrics import interval, resampled_means
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.towers import Towers
from captionzoo.trainers.losses import contrastive_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.trainers.task import Job, Request, Task


@dataclass(frozen=True)
class Options:
    """A scorer's settings are all in its config."""


class Pairs(NamedTuple):
    """The frozen towers' vectors for one split."""

    pictures: np.ndarray
    texts: np.ndarray
    offsets: np.ndarray  # picture p has the texts from offsets[p] to offsets[p + 1]


class PairBatches:
    """A picture comes once in a batch, with one of its texts, or its other texts would count as wrong ones."""

    def __init__(self, pairs: Pairs, batch_size: int, seed: int) -> None:
        self.pairs = pairs
        self.seed = seed
        self.plan = BatchPlan(np.ones(len(pairs.pictures), int), batch_size, 1, seed)

    @property
    def batches_per_epoch(self) -> int:
        return self.plan.batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        planned, (pictures, texts, offsets) = self.plan.at(index)[0], self.pairs
        rows = np.maximum(planned, 0)
        chosen = np.random.default_rng([self.seed, index]).integers(offsets[rows], offsets[rows + 1])
        return {
            "pictures": pictures[rows],
            "texts": texts[chosen],
            "row_weights": (planned != NO_ROW).astype("float32"),
        }


def plan(request: Request) -> Job:
    """Reads the data, and gives the trainer its job."""
    config = request.model_class.Config(**request.model_settings)
    training = request.training
    earlier = request.resumed or request.start_from
    towers = Towers(find_model(**earlier.description.preprocessing["towers"] if earlier else {"name": config.backbone}))
    data = as_first_read(
        request.resumed, partial(open_data, request.data, picture_size=BACKBONE_THUMBNAIL), request.reading
    )
    validates = len(data.split("validation").pictures) > 1
    return Job(
        model_config=request.model_class.Config(**asdict(config) | {"width": towers.spec.width}),
        preprocessing={"towers": asdict(towers.files), "source": path_key(request.data), "reading": request.reading},
        data_fingerprint=data.fingerprint,
        objective=Supervised(contrastive_loss, request.training.label_smoothing),
        training_batches=PairBatches(_pairs(data, "train", towers), training.batch_size, training.seed),
        validation_batches=PairBatches(_pairs(data, "validation", towers), training.batch_size, 0)
        if validates
        else None,
        examples="pairs",
        keep_record=partial(keep_record, data=data, parent=request.start_from),
    )


def evaluate(run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, **search: Any) -> dict[str, Any]:
    """Each text with its own picture and with every other, before and after fine-tuning."""
    if search:
        raise UsageError("A scorer writes no text, so it takes no decoding options.")
    stored = run.description.preprocessing
    scorer = ClipScorer(run.folder)
    if not reading and not is_prepared(data) and stored.get("source") == path_key(data):
        reading = stored["reading"]
    held_out, overlap = unseen(run, open_data(data, reading or {}, BACKBONE_THUMBNAIL), split)
    pairs = _pairs(held_out, split, scorer.towers)
    tuned = Pairs(*scorer.adapted(pairs.pictures, pairs.texts), pairs.offsets)  # type: ignore[call-arg]
    before, after = (_separation(each, scorer) for each in (pairs, tuned))
    return {
        "split": split,
        "pictures": len(pairs.pictures),
        **overlap,
        "clipscore_model": scorer.towers.files.name,
        "before": {name: float(values.mean()) for name, values in before.items()},
        "after": {name: float(values.mean()) for name, values in after.items()},
        "intervals": {
            f"{name}_gain": interval(resampled_means(after[name] - before[name])) for name in ("gap", "found_first")
        },
    }


def _pairs(data: PreparedData, split: str, towers: Towers) -> Pairs:
    side = data.split(split)
    if len(side.pictures) < 2:
        mend = "Add more." if split == "train" else "Name another with --split."
        raise UserError(f"{data.manifest['source']} needs two pictures or more in its {split} split. {mend}")
    texts = side.references()
    vectors = towers.pictures(data.pictures(side.pictures)), towers.texts([text for own in texts for text in own])
    return Pairs(*vectors, np.cumsum([0, *map(len, texts)]))


def _separation(pairs: Pairs, scorer: ClipScorer) -> dict[str, np.ndarray]:
    """For each picture's texts. A gap also grows when all scores merely spread, and `found_first` does not."""
    figures = []
    for own, texts in enumerate(np.split(pairs.texts, pairs.offsets[1:-1])):
        cosines = pairs.pictures @ texts.T
        right = scorer.scaled(cosines[own]).mean()
        wrong = scorer.scaled(np.delete(cosines, own, axis=0)).mean()
        figures.append((right, wrong, right - wrong, np.mean(cosines.argmax(axis=0) == own)))
    return dict(zip(("right", "wrong", "gap", "found_first"), np.array(figures).T, strict=True))


TASK = Task("relevance", Options, plan, evaluate)
