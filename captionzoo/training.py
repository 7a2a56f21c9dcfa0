"""Training and evaluating any model of the zoo: settings are resolved here, and its task does the rest."""

import json
import logging
import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.checkpoints.local_paths import reveal_named_paths
from captionzoo.checkpoints.rereading import READERS, is_read_anew
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.schemas import Description, Progress
from captionzoo.checkpoints.sizes import oversized
from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.data_pipeline.batching.loader import Feed
from captionzoo.data_pipeline.readers.in_memory import Data, as_source
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.runtime.backend import NAMES, backend, backend_name, require_tensorflow
from captionzoo.runtime.devices import gpus, has_nvidia_card, on_gpu
from captionzoo.trainers.cluster import open_cluster
from captionzoo.trainers.config import OPTIMIZERS, OWN, Budget, TrainingConfig, typed_settings
from captionzoo.trainers.settings import (
    MACHINE_SETTINGS,
    preset_settings,
    refuse_another_model,
    refuse_changes,
    settings_of,
    stored_settings,
    with_budget,
)
from captionzoo.trainers.task import PATH_SETTINGS, Job, Request, Task, job_identity
from captionzoo.zoo.registry import PRESETS, TASKS, architecture

if TYPE_CHECKING:
    import keras

    from captionzoo.trainers.objectives import Objective
    from captionzoo.trainers.trainer import Trainer

log = logging.getLogger(__name__)

MEASURING = {"metrics", "sample", "judge", "judge_endpoint", "reasoned", "scorer", "encoder"}
MIN_DEFAULT_STEPS = 300  # a preset's epochs over a few hundred pairs would be a handful of steps
STEPS_AHEAD_OF_A_GPU = 25
CUDA_EXTRAS = {"tensorflow": "cuda", "jax": "jax-cuda"}


@dataclass(frozen=True)
class TrainingResult:
    """Where a call of `train` began, and where the run stands now."""

    first_step: int
    step: int
    loss: float
    best_step: int
    seconds: float


def train(
    model: str,
    data: Data,
    out: str | Path,
    *,
    preset: str = "small",
    steps: int | None = None,
    minutes: float | None = None,
    settings: dict[str, Any] | None = None,
    start_from: str | Path | None = None,
    reading: dict[str, Any] | None = None,
    objective: "str | Objective | None" = None,
    optimizer: "str | keras.Optimizer | None" = None,
    callbacks: "Sequence[keras.callbacks.Callback]" = (),
    save_every: int | None = None,
    workers: int | None = None,
    devices: int | None = None,
    input_service: str | None = None,
    profile: bool = False,
    wandb_project: str | None = None,
    adjust: Callable[[Job], Job] = lambda job: job,
) -> TrainingResult:
    """Trains `model` on a source or prepared folder into the run folder `out`, or resumes that run.

    `data` may also be rows in memory, as for `prepare`.
    `settings` are fields of the model's config, its task's `Options` or `TrainingConfig`, laid over the preset.
    `start_from` is a run to fine-tune, or "bundled". `reading` holds options for reading a source, as for `prepare`.
    `objective` and `optimizer` are names, or your own. `callbacks` are Keras's; an epoch ends at each validation.
    `devices`, `input_service` and the variable TF_CONFIG spread the work; see docs/scaling.md.
    `adjust` lets a recipe change the job, such as its batches, before it starts.
    """
    if steps is not None and minutes is not None:
        raise UsageError("Give steps or minutes, not both.")
    if any(amount is not None and not amount > 0 for amount in (steps, minutes)):
        raise UsageError("The budget in steps or minutes must be above 0.")
    data = as_source(data, (reading or {}).get("images"))
    parent = _checked_start(model, data, preset, start_from)
    settings = (settings or {}) | _as_settings(objective=objective, optimizer=optimizer)
    if input_service:
        _check_addresses(input_service)
    backend()  # says what is missing, before Keras fails on it
    from captionzoo.trainers.callbacks import Checkpointer, EarlyStopping
    from captionzoo.trainers.device_input import augmenting_on_device
    from captionzoo.trainers.profiling import Profiler
    from captionzoo.trainers.tracking import Tracker
    from captionzoo.trainers.trainer import Trainer, shared_progress

    run = Run(out)
    with open_cluster(devices) as cluster, run.claimed() if cluster.is_chief else nullcontext(), ExitStack() as opened:
        resumed = run if cluster.is_chief and run.exists else None
        request = _request(model, preset, settings, data, reading or {}, parent, resumed)
        # Only the chief has the run, which may have begun with another budget or under other defaults.
        stored = json.loads(cluster.from_chief(json.dumps(_portable_settings(request) if resumed else {}).encode()))
        request = _overlaid(request, stored) if stored else _fitted(request, model, preset, steps, minutes)
        job = adjust(task_of(model).plan(request))
        if callable(objective):
            job = replace(job, objective=objective)
        if cluster.processes > 1:
            cluster.require_same(job_identity(request, job))

        steps = steps or _default_steps(request.training, job)
        budget = Budget(minutes, "minutes") if minutes else Budget(steps, "steps")
        state, start = _open(run, model, preset, request, job, budget) if cluster.is_chief else ({}, Progress())
        progress = start = shared_progress(start, cluster)
        if progress.finished:
            log.info("%s has already finished, at step %d. A larger budget would go on.", run.folder, progress.step)
        else:
            opened.enter_context(_explaining_full_memory())
            job = augmenting_on_device(job) if on_gpu() and not input_service else job
            trainer = Trainer(request, job, cluster, state, None if isinstance(optimizer, str) else optimizer)
            ours: list[Any] = [EarlyStopping(trainer)]
            if cluster.is_chief:
                _announce(trainer, model, budget, start)
                tracker = opened.enter_context(closing(Tracker(trainer, run, wandb_project)))
                ours += [Checkpointer(trainer, run, save_every), tracker]
            if cluster.is_chief and profile:
                ours.append(opened.enter_context(closing(Profiler(trainer.stopwatch, run.logs))))
            feed = opened.enter_context(closing(_feed(trainer, request, start.step, workers, input_service)))
            read_every = STEPS_AHEAD_OF_A_GPU if on_gpu() and not (callbacks or profile) else 1
            progress = trainer.fit(feed, start, [*callbacks, *ours], read_every)
    return TrainingResult(start.step, progress.step, progress.loss, progress.best_step, progress.seconds)


def serve_input(
    model: str,
    data: str | Path,
    address: str,
    input_service: str,
    *,
    preset: str = "small",
    steps: int | None = None,
    minutes: float | None = None,
    settings: dict[str, Any] | None = None,
    start_from: str | Path | None = None,
    reading: dict[str, Any] | None = None,
) -> None:
    """Makes batches, until interrupted, for a `train` that has the same arguments. It listens on every interface."""
    parent = _checked_start(model, data, preset, start_from)
    _check_addresses(address, input_service)
    from captionzoo.data_pipeline.batching.service import serving

    request = _request(model, preset, settings or {}, Path(data), reading or {}, parent)
    request = _fitted(request, model, preset, steps, minutes)
    job = task_of(model).plan(request)
    with serving(job.training_batches, job_identity(request, job), address, input_service):
        log.info("Serving input at %s. It listens on every interface, without authentication.", address)
        while True:
            time.sleep(60)


def evaluate(run: str | Path | Sequence[str | Path], data: Data, split: str = "test", **options: Any) -> dict[str, Any]:
    """Scores a run's best weights, or several captioners as an ensemble, on one split of the data."""
    first, *others = [run] if isinstance(run, str | Path) else run
    found = Run.find(first)
    task = task_of(found.description.model)
    found.check_settings(options=task.options)
    options = options_for(task.name, options)
    source = as_source(data, (options.get("reading") or {}).get("images"))
    if not others:
        return task.evaluate(found, source, split, **options)
    if task.evaluate_ensemble is None:
        raise UsageError(f"{found.description.model} makes no ensemble. Name one run.")
    return task.evaluate_ensemble([found, *(Run.find(other, task.name) for other in others)], source, split, **options)


def task_of(model: str) -> Task:
    """The task that the model named when it registered."""
    entry = architecture(model)
    task = entry.own_task or TASKS[entry.task]
    return pkgutil.resolve_name(task) if isinstance(task, str) else task


def options_for(task: str, options: dict[str, Any]) -> dict[str, Any]:
    """Refuses those that are for measuring another task's models."""
    if task == "post" and options.keys() - MEASURING - {"reading"}:
        raise UsageError("A writer is evaluated as `post` draws from it, so it takes no decoding options.")
    if task != "post" and (foreign := sorted(options.keys() & MEASURING)):
        raise UsageError(f"--{foreign[0].replace('_', '-').removesuffix('s')} is for writers of posts. Leave it out.")
    return options


def plan_job(model: str, data: Data, preset: str = "small", **settings: Any) -> tuple[Request, Job]:
    """The model's config, batches and objective as `train` would have them, for a loop or a benchmark of one's own."""
    request = _request(model, preset, settings, as_source(data), {})
    return request, task_of(model).plan(request)


def _checked_start(model: str, data: str | Path, preset: str, start_from: str | Path | None) -> Run | None:
    """Refuses what it can before a backend is needed, and gives the run to fine-tune."""
    task_name = architecture(model).task
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    if not Path(data).exists():
        raise UserError(f"There is no file or folder {data}. Check the path given as --data.")
    return None if start_from is None else Run.find(start_from, task_name)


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
    if resumed:
        refuse_another_model(resumed, model)
    model_class = architecture(model).load()
    task = task_of(model)
    kinds = [model_class.Config, task.options, TrainingConfig]
    asked = typed_settings(settings, kinds)
    for name, known in {"objective": ("default", *task.objectives), "optimizer": OPTIMIZERS}.items():
        if name in asked and asked[name] not in known and not isinstance(settings[name], _Own):
            raise unknown_name(name, asked[name], known)
    if problem := oversized(asked):
        raise UsageError(f"{problem}.")
    for earlier in filter(None, (parent, resumed)):
        earlier.check_settings(config=model_class.Config, options=task.options, training=TrainingConfig)
        reveal_named_paths(earlier.description, asked)
    unasked = preset_settings(model_class.presets, preset, asked, parent)
    resolved = unasked | asked
    if resumed:
        defaults = {item.name: item.default for kind in kinds for item in fields(kind)}
        refuse_changes(resumed, preset, asked, defaults | unasked)
        for_this_machine = {name: (defaults | resolved)[name] for name in MACHINE_SETTINGS}
        resolved = stored_settings(resumed.description) | for_this_machine
    return Request(
        data=data,
        reading=reading,
        asked=asked,
        model_class=model_class,
        model_settings=settings_of(model_class.Config, resolved),
        options=task.options(**settings_of(task.options, resolved)),
        training=TrainingConfig(**settings_of(TrainingConfig, resolved)),
        start_from=parent,
        resumed=resumed,
    )


def _fitted(request: Request, model: str, preset: str, steps: int | None, minutes: float | None) -> Request:
    """With the settings that the task finds for this budget and data. A fine-tuned model keeps its parent's."""
    fitted = task_of(model).fitted
    if fitted is None or request.start_from:
        return request
    budget = Budget(minutes, "minutes") if minutes else Budget(steps, "steps") if steps else None
    return _overlaid(request, fitted(request, preset, budget))


def _portable_settings(request: Request) -> dict[str, Any]:
    config = request.model_class.Config(**request.model_settings)
    settings = asdict(config) | asdict(request.options) | asdict(request.training)
    return {name: value for name, value in settings.items() if name not in PATH_SETTINGS}


def _overlaid(request: Request, settings: dict[str, Any]) -> Request:
    """What the user asked for stays."""
    settings = {name: value for name, value in settings.items() if name not in request.asked}
    return replace(
        request,
        model_settings=request.model_settings | settings_of(request.model_class.Config, settings),
        options=replace(request.options, **settings_of(type(request.options), settings)),
        training=replace(request.training, **settings_of(TrainingConfig, settings)),
    )


class _Own(str):
    """The setting that stands for an object which the caller has handed in, so that resuming without it is refused."""


def _as_settings(**given: Any) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else _Own(OWN + getattr(value, "__name__", type(value).__name__))
        for name, value in given.items()
        if value is not None
    }


def _check_addresses(*addresses: str) -> None:
    require_tensorflow("The input service")
    from captionzoo.data_pipeline.batching.service import check_address

    for address in addresses:
        check_address(address)


def _feed(trainer: "Trainer", request: Request, step: int, workers: int | None, input_service: str | None) -> Any:
    start = step * trainer.share.batches_per_step
    if not input_service:
        return Feed(trainer.share, start, workers, trainer.cluster.place_batch)
    from captionzoo.data_pipeline.batching.service import ServiceFeed

    return ServiceFeed(trainer.share, start, job_identity(request, trainer.job), input_service)


def _announce(trainer: "Trainer", model: str, budget: Budget, start: Progress) -> None:
    device = gpus()[0].name if on_gpu() else "CPU"
    count = trainer.cluster.device_count
    log.info(
        f"Training {model} ({trainer.model.count_params():,} parameters, {trainer.model.dtype_policy.name}) "
        f"on {f'{count} x ' if count > 1 else ''}{device} with {NAMES[backend_name()]} for {budget}, "
        f"from step {start.step}."
    )
    if has_nvidia_card() and not on_gpu():
        log.warning(
            f"This machine has an NVIDIA card that {NAMES[backend_name()]} cannot use. On Linux or WSL 2, stop and run "
            f'this in the checkout to add its CUDA libraries: pip install ".[{CUDA_EXTRAS[backend_name()]}]"'
        )


@contextmanager
def _explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not backend().is_out_of_memory(error):
            raise
        raise UserError(
            "Training ran out of memory; the last checkpoint is kept. Free some, or train a smaller model or "
            "--batch-size into a new folder."
        ) from error


def _open(run: Run, model: str, preset: str, request: Request, job: Job, budget: Budget) -> tuple[Arrays, Progress]:
    """Begins the run, or finds where it stands."""
    if not run.exists:
        _begin(run, model, preset, request, job)
    is_same = job.data_fingerprint == run.description.data_fingerprint
    if not is_same and not is_read_anew(run, request.data, job.preprocessing):
        raise UserError(
            f"{run.folder} was trained on other data than {request.data} now gives. To go on from its weights, "
            f"pass --from {run.folder} and a new --out."
        )
    if job.keep_record:
        job.keep_record(run)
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
        preprocessing=job.preprocessing | {"readers": READERS},
    )
    run.begin(description)


def _default_steps(config: TrainingConfig, job: Job) -> int:
    return max(config.epochs * job.training_batches.batches_per_epoch // config.accumulate, MIN_DEFAULT_STEPS)
