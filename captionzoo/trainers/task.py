"""A task, such as captioning, reads the data and hands the trainer a job."""

import hashlib
import json
import pkgutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.trainers.config import Budget, TrainingConfig

if TYPE_CHECKING:
    from captionzoo.checkpoints.run_folder import Run
    from captionzoo.trainers.objectives import Objective
    from captionzoo.zoo.contracts import Batch, ZooModel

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
    """All that the trainer knows of a task."""

    model_config: Any
    preprocessing: dict[str, Any]
    data_fingerprint: str
    objective: "Objective"
    training_batches: Batches
    validation_batches: Batches | None
    examples: str  # what progress counts: "captions", "sentences"
    constants: dict[str, Any] = field(default_factory=dict)  # handed to the model beside every batch
    augment: "Callable[[Batch], Batch] | None" = None  # varies a training batch on the device, in the compiled step
    initialize: "Callable[[ZooModel], None] | None" = None  # puts pretrained weights into a new model
    sampler: "Callable[[ZooModel], Callable[[], list[str]]] | None" = None  # sample outputs for TensorBoard
    scorer: "Callable[[ZooModel], Callable[[], float]] | None" = None  # higher is better; takes over from the loss
    keep_record: "Callable[[Run], None] | None" = None  # stores in the run what it trains on, before any step


@dataclass(frozen=True)
class Task:
    """How one kind of model is trained, measured and exported. A model names its task when it registers."""

    name: str
    options: type  # a dataclass of the task's own settings
    plan: Callable[[Request], Job]
    evaluate: Callable[..., dict[str, Any]]  # (run, data, split, reading, **options) to figures
    evaluate_ensemble: Callable[..., dict[str, Any]] | None = None  # the same, for a list of runs
    compare: Callable[..., list[dict[str, Any]]] | None = None  # (runs, page, data, split, reading, **options)
    serving: Callable[..., Any] | None = None  # (run, **search) to the TensorFlow function that is exported
    objectives: tuple[str, ...] = ()  # that `plan` offers beside its default
    # (request, preset, budget) to settings that suit the budget and the data better than the preset's, for a new run
    fitted: Callable[[Request, str, Budget | None], dict[str, Any]] | None = None


def lazily(name: str) -> Callable[..., Any]:
    """The function "module:name", imported when it is first called."""
    return lambda *arguments, **options: pkgutil.resolve_name(name)(*arguments, **options)


def job_identity(request: Request, job: Job) -> str:
    """Equal in two processes that make the same batches for the same model, wherever each keeps its files."""
    settings = asdict(job.model_config) | asdict(request.options) | asdict(request.training)
    settings |= dict.fromkeys(PATH_SETTINGS)
    revisions = [part.get("revision") for part in job.preprocessing.values() if isinstance(part, dict)]
    everything = [request.model_class.__name__, job.data_fingerprint, settings, revisions]
    return hashlib.sha256(json.dumps(everything, sort_keys=True).encode()).hexdigest()
