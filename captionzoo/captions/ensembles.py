"""Evaluating several captioners of one vocabulary as one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.captions.task import held_out_batches, open_for_run
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.trained_on import overlap, without
from captionzoo.data_pipeline.batching.batches import CaptionBatches
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.inference.captioner import Captioner
from captionzoo.inference.search import CHUNK, in_chunks
from captionzoo.trainers.losses import next_token_loss
from captionzoo.trainers.objectives import LossMeter, Supervised


@dataclass(frozen=True)
class _JoinedBatches:
    """The first member's texts, with the pictures as each member takes them."""

    members: list[CaptionBatches]

    @property
    def batches_per_epoch(self) -> int:
        return self.members[0].batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        first = self.members[0]
        pictures = first.rows.pictures[first.plan.at(index)[0]]
        own = {f"{number}.pictures": member.source.plain(pictures) for number, member in enumerate(self.members)}
        return {name: array for name, array in first.batch(index).items() if name != "pictures"} | own


def evaluate(
    runs: list[Run], source: Path, split: str, reading: dict[str, Any] | None = None, **search: Any
) -> dict[str, Any]:
    """On the split's pictures that no member has trained on."""
    captioner = Captioner.load([run.folder for run in runs])
    data = open_for_run(runs[0], source, split, reading)
    overlaps = [overlap(run, data, split) for run in runs]
    seen = np.any([each.mask for each in overlaps], axis=0)
    data = without(data, split, seen, "The ensemble")
    pictures = data.split(split).pictures

    members = [
        held_out_batches(data, split, each.preprocessing, each.model.config, CHUNK) for each in captioner.members
    ]
    captions = [
        found[0].text
        for chunk in map(np.array, in_chunks(pictures))
        for found in captioner.search([member.source.plain(chunk) for member in members], **search)
    ]
    meter = LossMeter(captioner.model, Supervised(next_token_loss), captioner.constants())
    forced = meter.measure(_JoinedBatches(members))
    return (
        {"split": split, "pictures": len(pictures), "left_out": int(seen.sum())}
        | {"overlap_checked": all(checked for _, checked in overlaps)}
        | caption_metrics(captions, data.split(split).scored_references(), with_control=True)
        | {"token_accuracy": forced["accuracy"], "loss": forced["loss"]}
    )
