"""One sitting of a run: builds the learner, puts it where the run stands, and hands it to the loop."""

import logging
from contextlib import closing

import keras

from captionzoo.checkpoints.run_folder import Progress, Run
from captionzoo.checkpoints.weights import Arrays, assign_overlap
from captionzoo.data_pipeline.loader import Feed
from captionzoo.hardware import fastest_precision
from captionzoo.trainers.config import Budget
from captionzoo.trainers.job import Job, Request
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.loop import fit
from captionzoo.trainers.profiling import Profiler
from captionzoo.trainers.tracking import Tracker

log = logging.getLogger(__name__)


def build_learner(request: Request, job: Job, state: Arrays | None = None) -> Learner:
    config = request.training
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
    return learner


def sit(
    learner: Learner,
    job: Job,
    run: Run,
    progress: Progress,
    *,
    save_every: int | None,
    workers: int | None,
    profile: bool,
    wandb_project: str | None,
) -> Progress:
    model, budget = learner.model, Budget(**progress.budget)
    log.info(
        f"Training {run.description.model} ({model.count_params():,} parameters, {model.dtype_policy.name}) "
        f"for {budget}, from step {progress.step}."
    )
    spent = budget.spent(progress.step, progress.seconds)
    with (
        closing(Tracker(run, progress, spent, examples=job.examples, wandb_project=wandb_project)) as tracker,
        closing(Profiler(run.logs if profile else None)) as profiler,
        closing(Feed(job.training_batches, progress.step * learner.config.accumulate, workers)) as feed,
    ):
        progress = fit(
            learner,
            feed,
            job,
            run=run,
            progress=progress,
            budget=budget,
            tracker=tracker,
            profiler=profiler,
            save_every=save_every,
        )
    if profile:
        log.info(profiler.report())
    return progress
