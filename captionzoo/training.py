"""Training and evaluating any model of the zoo: settings are resolved here, and its task does the rest."""

import importlib
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType
from typing import Any

from captionzoo.checkpoints.run_folder import Description, Progress, Run
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.hardware import fastest_precision, tune_xla
from captionzoo.trainers.config import Budget, TrainingConfig, typed_settings
from captionzoo.trainers.job import Job, Request
from captionzoo.zoo.registry import PRESETS, architecture

log = logging.getLogger(__name__)

# Each has a dataclass `Options`, `plan(request) -> Job` and `evaluate(run, data, split, ...) -> dict`.
TASKS = {"caption": "captions.task", "emotion": "emotions.task", "meme": "memes.task"}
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
    profile: bool = False,
    wandb_project: str | None = None,
    adjust: Callable[[Job], Job] = lambda job: job,
) -> TrainingResult:
    """Trains `model` on a source or prepared folder into the run folder `out`, or resumes that run.

    `settings` are fields of the model's config, its task's `Options` or `TrainingConfig`, laid over the preset.
    `start_from` is a run to fine-tune, or "bundled". `reading` holds options for reading a source, as for `prepare`.
    `adjust` lets a recipe change the job, such as its batches, before it starts.
    """
    task_name = architecture(model).task
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    if steps is not None and minutes is not None:
        raise UsageError("Give steps or minutes, not both.")
    if any(amount is not None and not amount > 0 for amount in (steps, minutes)):
        raise UsageError("The budget in steps or minutes must be above 0.")
    if not Path(data).exists():
        raise UserError(f"There is no file or folder {data}. Check the path given as --data.")
    parent = None if start_from is None else Run.find(None if start_from == "bundled" else start_from, task_name)

    tune_xla()
    run = Run(out)
    with run.claimed():
        request, asked = _resolve(model, preset, settings or {}, Path(data), reading or {}, parent, run)
        job = adjust(_task(task_name).plan(request))
        if not run.exists:
            created = datetime.now(UTC).isoformat(timespec="seconds")
            resolved = (asdict(config) for config in (job.model_config, request.options, request.training))
            run.begin(Description(model, preset, created, asked, *resolved, job.data_fingerprint, job.preprocessing))
        elif job.data_fingerprint != run.description.data_fingerprint:
            raise UserError(
                f"{run.folder} was trained on other data than {data} now gives. To go on from its weights, "
                f"pass --from {run.folder} and a new --out."
            )

        default_steps = request.training.epochs * job.training_batches.batches_per_epoch // request.training.accumulate
        budget = (
            Budget(minutes, "minutes") if minutes else Budget(steps or max(default_steps, MIN_DEFAULT_STEPS), "steps")
        )
        state, start = run.load_latest()
        progress = _with_budget(start, budget, run)
        if progress.finished:
            log.info("%s has already finished, at step %d. A larger budget would go on.", run.folder, progress.step)
        else:
            progress = _sit(request, job, run, state, progress, save_every, workers, profile, wandb_project)
    return TrainingResult(start.step, progress.step, progress.loss, progress.best_step, progress.seconds)


def evaluate(run: str | Path, data: str | Path, split: str = "test", **options: Any) -> dict[str, Any]:
    """Scores a run's best weights on one split of a source or prepared folder."""
    found = Run(run)
    return _task(found.architecture.task).evaluate(found, Path(data), split, **options)


def _task(name: str) -> ModuleType:
    return importlib.import_module(f"captionzoo.{TASKS[name]}")


def _resolve(
    model: str, preset: str, settings: dict[str, Any], data: Path, reading: dict[str, Any], parent: Run | None, run: Run
) -> tuple[Request, dict[str, Any]]:
    """Lays the user's settings over the preset, or over the run being fine-tuned; a resumed run keeps its own."""
    model_class = architecture(model).load()
    kinds = [model_class.Config, _task(architecture(model).task).Options, TrainingConfig]
    asked = typed_settings(settings, kinds)
    base = dict(model_class.presets[preset])
    if preset == "small" and (asked.get("backbone") or (parent and parent.description.options.get("backbone"))):
        base |= model_class.presets.get("frozen", {})
    if parent is not None:
        base |= _inherited(model, parent, asked, base)

    if run.exists:
        _refuse_changes(
            run, model, preset, asked, {item.name: item.default for kind in kinds for item in fields(kind)} | base
        )
        resolved = run.description.config | run.description.options | run.description.training
    else:
        resolved = base | asked
    model_settings, options, training = (
        {item.name: resolved[item.name] for item in fields(kind) if item.name in resolved} for kind in kinds
    )
    resumed = run if run.exists else None
    return Request(
        data, reading, model_class, model_settings, kinds[1](**options), TrainingConfig(**training), parent, resumed
    ), asked


def _inherited(model: str, parent: Run, asked: dict[str, Any], preset: dict[str, Any]) -> dict[str, Any]:
    """The model's shape comes from the run being fine-tuned, and the learning rate is gentler."""
    if parent.description.model != model:
        raise UsageError(f"{parent.folder} holds {parent.description.model}, so fine-tune it as that, not {model}.")
    shape = parent.description.config
    for name in (asked.keys() & shape.keys()) - {"dropout"}:
        if asked[name] != shape[name]:
            raise UsageError(f"{name} cannot change in fine-tuning: {parent.folder} has {shape[name]}.")
    return shape | {"learning_rate": preset.get("learning_rate", TrainingConfig.learning_rate) / 2}


def _refuse_changes(run: Run, model: str, preset: str, asked: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Compares what the user asked for, so that a release with other defaults still resumes the run."""
    began = run.description
    before: dict[str, Any] = {"model": began.model, "preset": began.preset}
    now: dict[str, Any] = {"model": model, "preset": preset}
    for name in asked.keys() | began.asked.keys():
        before[name] = (began.config | began.options | began.training).get(name)
        now[name] = asked.get(name, defaults.get(name))
    if changes := [
        f"{name} was {before[name]} and is now {now[name]}" for name in sorted(now) if before[name] != now[name]
    ]:
        raise UserError(f"{run.folder} cannot be resumed: {'; '.join(changes)}. Undo that, or pass another --out.")


def _with_budget(progress: Progress, budget: Budget, run: Run) -> Progress:
    if progress.budget == asdict(budget):
        return progress
    if (
        progress.budget
        and (earlier := Budget(**progress.budget)).unit == budget.unit
        and earlier.amount > budget.amount
    ):
        raise UserError(
            f"{run.folder} cannot be resumed: its budget was {earlier} and is now {budget}. It can only grow."
        )
    finished = budget.spent(progress.step, progress.seconds) >= 1
    return replace(progress, budget=asdict(budget), finished=finished, stale_validations=0)


def _sit(
    request: Request,
    job: Job,
    run: Run,
    state: dict[str, Any],
    progress: Progress,
    save_every: int | None,
    workers: int | None,
    profile: bool,
    wandb_project: str | None,
) -> Progress:
    """One sitting of a run: builds the model, puts it where the run stands, and hands it to the loop."""
    import keras

    from captionzoo.checkpoints.weights import assign_overlap
    from captionzoo.data_pipeline.loader import Feed
    from captionzoo.trainers.learner import Learner
    from captionzoo.trainers.loop import fit
    from captionzoo.trainers.profiling import Profiler
    from captionzoo.trainers.tracking import Tracker

    config, budget = request.training, Budget(**progress.budget)
    precision = fastest_precision() if config.precision == "auto" else config.precision
    keras.utils.set_random_seed(config.seed)
    model = request.model_class.create(job.model_config, precision)
    if request.start_from is not None and not state:
        assign_overlap(model, request.start_from.best_weights())
    elif job.initialize is not None and not state:
        job.initialize(model)
    learner = Learner(model, job.loss, config, job.constants)
    if state:
        learner.restore(state)
    log.info(
        "Training %s (%s parameters, %s) for %s, from step %d; an epoch is %d batches.",
        *(run.description.model, f"{model.count_params():,}", precision, budget, progress.step),
        job.training_batches.batches_per_epoch,
    )
    spent = budget.spent(progress.step, progress.seconds)
    with ExitStack() as stack:
        tracker = Tracker(run, progress, spent, examples=job.examples, wandb_project=wandb_project)
        stack.enter_context(closing(tracker))
        profiler = stack.enter_context(closing(Profiler(run.logs if profile else None)))
        feed = stack.enter_context(closing(Feed(job.training_batches, progress.step * config.accumulate, workers)))
        sample = job.sampler(model) if job.sampler else list
        progress = fit(
            *(learner, feed, job.validation_batches, sample),
            run=run,
            progress=progress,
            budget=budget,
            tracker=tracker,
            profiler=profiler,
            save_every=save_every,
        )
    if profile:
        log.info("%s", profiler.report())
    return progress
