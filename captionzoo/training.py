"""Training and evaluating any model of the zoo: settings are resolved here, and its task does the rest."""

import importlib
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType
from typing import Any

from captionzoo.checkpoints.run_folder import Description, Progress, Run
from captionzoo.checkpoints.sizes import oversized
from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.runtime.devices import tune_xla
from captionzoo.trainers.config import Budget, TrainingConfig, typed_settings
from captionzoo.trainers.job import Job, Request, job_identity
from captionzoo.trainers.settings import preset_settings, refuse_changes, settings_of, stored_settings, with_budget
from captionzoo.zoo.registry import PRESETS, architecture

log = logging.getLogger(__name__)

# Each has a dataclass `Options`, `plan(request) -> Job` and `evaluate(run, data, split, ...) -> dict`.
TASKS = {
    "caption": "captions.task",
    "emotion": "emotions.task",
    "meme": "memes.task",
    "post": "posts.training.task",
    "relevance": "relevance.task",
}
BUNDLED_WRITER = "bundled-post"
MEASURING = {"metrics", "sample", "judge", "judge_endpoint", "reasoned", "scorer", "encoder"}
MIN_DEFAULT_STEPS = 300  # a preset's epochs over a few hundred pairs would be a handful of steps


@dataclass(frozen=True)
class TrainingResult:
    first_step: int
    step: int
    loss: float
    best_step: int
    seconds: float


def train(
    model: str,
    data: str | Path,
    out: str | Path,
    *,
    preset: str = "small",
    steps: int | None = None,
    minutes: float | None = None,
    settings: dict[str, Any] | None = None,
    start_from: str | Path | None = None,
    reading: dict[str, Any] | None = None,
    save_every: int | None = None,
    workers: int | None = None,
    devices: int | None = None,
    input_service: str | None = None,
    profile: bool = False,
    wandb_project: str | None = None,
    adjust: Callable[[Job], Job] = lambda job: job,
) -> TrainingResult:
    """Trains `model` on a source or prepared folder into the run folder `out`, or resumes that run.

    `settings` are fields of the model's config, its task's `Options` or `TrainingConfig`, laid over the preset.
    `start_from` is a run to fine-tune, or "bundled". `reading` holds options for reading a source, as for `prepare`.
    `devices`, `input_service` and the variable TF_CONFIG spread the work; see docs/scaling.md.
    `adjust` lets a recipe change the job, such as its batches, before it starts.
    """
    if steps is not None and minutes is not None:
        raise UsageError("Give steps or minutes, not both.")
    if any(amount is not None and not amount > 0 for amount in (steps, minutes)):
        raise UsageError("The budget in steps or minutes must be above 0.")
    parent = _checked_start(model, data, preset, start_from)

    tune_xla()
    from captionzoo.data_pipeline.batching.service import check_address
    from captionzoo.runtime.compiling import use_compile_cache
    from captionzoo.trainers.crew import assembled
    from captionzoo.trainers.loop import chiefs
    from captionzoo.trainers.sitting import Sitting

    if input_service:
        check_address(input_service)
    use_compile_cache()
    run = Run(out)
    with assembled(devices) as crew, run.claimed() if crew.is_chief else nullcontext():
        resumed = run if crew.is_chief and run.exists else None
        request = _request(model, preset, settings or {}, Path(data), reading or {}, parent, resumed)
        job = adjust(_plan(model, request))
        if crew.processes > 1:
            crew.require_same(job_identity(request, job))

        steps = steps or _default_steps(request.training, job)
        budget = Budget(minutes, "minutes") if minutes else Budget(steps, "steps")
        state, start = _open(run, model, preset, request, job, budget) if crew.is_chief else ({}, Progress())
        progress = start = chiefs(start, crew)
        if progress.finished:
            log.info("%s has already finished, at step %d. A larger budget would go on.", run.folder, progress.step)
        else:
            sitting = Sitting(crew, save_every, workers, input_service, profile, wandb_project)
            progress = sitting.sit(request, job, run, state, progress)
    return TrainingResult(start.step, progress.step, progress.loss, progress.best_step, progress.seconds)


def serve_input(
    model: str,
    data: str | Path,
    address: str,
    input_service: str,
    *,
    preset: str = "small",
    settings: dict[str, Any] | None = None,
    start_from: str | Path | None = None,
    reading: dict[str, Any] | None = None,
) -> None:
    """Makes batches, until interrupted, for a `train` that has the same arguments. It listens on every interface."""
    parent = _checked_start(model, data, preset, start_from)
    from captionzoo.data_pipeline.batching.service import check_address, serving

    for each in (address, input_service):
        check_address(each)
    request = _request(model, preset, settings or {}, Path(data), reading or {}, parent)
    job = _plan(model, request)
    with serving(job.training_batches, job_identity(request, job), address, input_service):
        log.info("Serving input at %s. It listens on every interface, without authentication.", address)
        while True:
            time.sleep(60)


def evaluate(run: str | Path, data: str | Path, split: str = "test", **options: Any) -> dict[str, Any]:
    """Scores a run's best weights on one split of a source or prepared folder. "bundled-post" is the default writer."""
    found = Run.find(None, "post") if run == BUNDLED_WRITER else Run(run)
    task = found.architecture.task
    return _task(task).evaluate(found, Path(data), split, **options_for(task, options))


def options_for(task: str, options: dict[str, Any]) -> dict[str, Any]:
    """Refuses those that are for measuring another task's models."""
    if task == "post" and options.keys() - MEASURING - {"reading"}:
        raise UsageError("A writer is evaluated as `post` draws from it, so it takes no decoding options.")
    if task != "post" and (foreign := sorted(options.keys() & MEASURING)):
        raise UsageError(f"--{foreign[0].replace('_', '-').removesuffix('s')} is for writers of posts. Leave it out.")
    return options


def plan_job(model: str, data: str | Path, preset: str = "small", **settings: Any) -> tuple[Request, Job]:
    """The model's config, batches and loss as `train` would have them, for a loop or a benchmark of one's own."""
    request = _request(model, preset, settings, Path(data), {})
    return request, _plan(model, request)


def _checked_start(model: str, data: str | Path, preset: str, start_from: str | Path | None) -> Run | None:
    """Refuses what it can before TensorFlow is needed, and gives the run to fine-tune."""
    task_name = architecture(model).task
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    if not Path(data).exists():
        raise UserError(f"There is no file or folder {data}. Check the path given as --data.")
    return None if start_from is None else Run.find(None if start_from == "bundled" else start_from, task_name)


def _request(
    model: str,
    preset: str,
    settings: dict[str, Any],
    data: Path,
    reading: dict[str, Any],
    parent: Run | None = None,
    resumed: Run | None = None,
) -> Request:
    if parent and parent.description.model != model:
        raise UsageError(f"{parent.folder} holds {parent.description.model}, so fine-tune it as that, not as {model}.")
    model_class, options_class = architecture(model).load(), _task(architecture(model).task).Options
    kinds = [model_class.Config, options_class, TrainingConfig]
    asked = typed_settings(settings, kinds)
    if problem := oversized(asked):
        raise UsageError(f"{problem}.")
    unasked = preset_settings(model_class.presets, preset, asked, parent)
    if resumed:
        defaults = {item.name: item.default for kind in kinds for item in fields(kind)}
        refuse_changes(resumed, model, preset, asked, defaults | unasked)
    resolved = stored_settings(resumed.description) if resumed else unasked | asked
    return Request(
        data=data,
        reading=reading,
        asked=asked,
        model_class=model_class,
        model_settings=settings_of(model_class.Config, resolved),
        options=options_class(**settings_of(options_class, resolved)),
        training=TrainingConfig(**settings_of(TrainingConfig, resolved)),
        start_from=parent,
        resumed=resumed,
    )


def _task(name: str) -> ModuleType:
    return importlib.import_module(f"captionzoo.{TASKS[name]}")


def _plan(model: str, request: Request) -> Job:
    return _task(architecture(model).task).plan(request)


def _open(run: Run, model: str, preset: str, request: Request, job: Job, budget: Budget) -> tuple[Arrays, Progress]:
    """Begins the run, or finds where it stands."""
    if not run.exists:
        _begin(run, model, preset, request, job)
    elif job.data_fingerprint != run.description.data_fingerprint:
        raise UserError(
            f"{run.folder} was trained on other data than {request.data} now gives. To go on from its weights, "
            f"pass --from {run.folder} and a new --out."
        )
    state, progress = run.resume()
    return state, with_budget(progress, budget, run)


def _begin(run: Run, model: str, preset: str, request: Request, job: Job) -> None:
    description = Description(
        model=model,
        preset=preset,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        asked=request.asked,
        config=asdict(job.model_config),
        options=asdict(request.options),
        training=asdict(request.training),
        data_fingerprint=job.data_fingerprint,
        preprocessing=job.preprocessing,
    )
    run.begin(description)


def _default_steps(config: TrainingConfig, job: Job) -> int:
    return max(config.epochs * job.training_batches.batches_per_epoch // config.accumulate, MIN_DEFAULT_STEPS)
