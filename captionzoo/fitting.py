"""A model and its batches for Keras's own `compile` and `fit`."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.inference.captioner import Captioner
from captionzoo.trainers.trainer import create_model
from captionzoo.training import plan_job, task_of
from captionzoo.zoo.contracts import Generator, ZooModel


class KerasBatches(keras.utils.PyDataset):
    """An epoch of (inputs, targets, weights), where padding weighs nothing. Each epoch has its own order and draws."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self._batches = batches
        self._epoch = 0

    def __len__(self) -> int:
        return self._batches.batches_per_epoch

    def __getitem__(self, index: int) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        if not 0 <= index < len(self):
            raise IndexError(index)
        batch = self._batches.batch(self._epoch * len(self) + index)
        if "targets" in batch:
            return batch, batch["targets"], (batch["targets"] != PAD).astype("float32")
        weights = batch["row_weights"]
        return batch, batch.get("labels", np.arange(len(weights), dtype="int32")), weights

    def on_epoch_end(self) -> None:
        self._epoch += 1


@dataclass(frozen=True)
class Fitting:
    """A new model, what it learns from, and the preprocessing that goes with both."""

    model: ZooModel
    training: KerasBatches
    validation: KerasBatches | None
    preprocessing: dict[str, Any]

    def captioner(self) -> Captioner:
        """For a captioning model. It answers with whatever weights the model has at the time."""
        return Captioner(cast("Generator", self.model), CaptionPreprocessing.from_json(self.preprocessing))


def prepare_fit(model: str, data: str | Path, preset: str = "small", **settings: Any) -> Fitting:
    """Reads `data` as `train` would. The model gives logits, so compile it with a sparse cross-entropy of logits."""
    plain: dict[str, Any] = {"buckets": 1}  # Keras takes one shape
    if any(option.name == "sampled_softmax" for option in fields(task_of(model).options)):
        plain["sampled_softmax"] = False
    request, job = plan_job(model, data, preset, **settings | plain)
    network = create_model(request, job)
    network.hold(job.constants)
    validation = KerasBatches(job.validation_batches) if job.validation_batches else None
    return Fitting(network, KerasBatches(job.training_batches), validation, job.preprocessing)
