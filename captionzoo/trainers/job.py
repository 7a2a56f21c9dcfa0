"""What a task (captioning, say) hands to the loop."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.trainers.config import TrainingConfig

if TYPE_CHECKING:
    from captionzoo.checkpoints.run_folder import Run
    from captionzoo.trainers.losses import Loss
    from captionzoo.zoo.contracts import ZooModel

PATH_SETTINGS = ("backbone", "vectors")


@dataclass(frozen=True)
class Request:
    """The data, and each part of the settings, typed."""

    data: Path
    reading: dict[str, Any]  # how to read `data`: the options of `prepare`, or a table's columns
    asked: dict[str, Any]  # the settings that the user gave
    model_class: "type[ZooModel]"
    model_settings: dict[str, Any]
    options: Any  # the task's own `Options` dataclass
    training: TrainingConfig
    start_from: "Run | None"  # to fine-tune
    resumed: "Run | None"  # whose preprocessing must then be used again


@dataclass(frozen=True)
class Job:
    model_config: Any
    preprocessing: dict[str, Any]
    data_fingerprint: str
    loss: "Loss"
    training_batches: Batches
    validation_batches: Batches | None
    examples: str  # what progress counts: "captions", "sentences"
    constants: dict[str, Any] = field(default_factory=dict)  # handed to the model beside every batch
    initialize: "Callable[[ZooModel], None] | None" = None  # puts pretrained weights into a new model
    sampler: "Callable[[ZooModel], Callable[[], list[str]]] | None" = None  # sample outputs for TensorBoard
    scorer: "Callable[[ZooModel], Callable[[], float]] | None" = None  # higher is better; takes over from the loss


def job_identity(request: Request, job: Job) -> str:
    """Equal in two processes that make the same batches for the same model, wherever each keeps its files."""
    settings = asdict(job.model_config) | asdict(request.options) | asdict(request.training)
    settings |= dict.fromkeys(PATH_SETTINGS)
    revisions = [part.get("revision") for part in job.preprocessing.values() if isinstance(part, dict)]
    everything = [request.model_class.__name__, job.data_fingerprint, settings, revisions]
    return hashlib.sha256(json.dumps(everything, sort_keys=True).encode()).hexdigest()
