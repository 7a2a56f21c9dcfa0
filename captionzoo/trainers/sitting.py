"""One sitting of a run: builds the learners, puts them where the run stands, and hands them to the loop."""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass

import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

from captionzoo.checkpoints.run_folder import Progress, Run
from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.checkpoints.weights import assign_overlap
from captionzoo.data_pipeline.batching.loader import Feed
from captionzoo.data_pipeline.batching.service import ServiceFeed
from captionzoo.data_pipeline.batching.shares import Share
from captionzoo.errors import UserError
from captionzoo.runtime.devices import fastest_precision
from captionzoo.trainers.config import Budget
from captionzoo.trainers.crew import Crew
from captionzoo.trainers.job import Job, Request, job_identity
from captionzoo.trainers.keeper import Keeper
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.loop import Source, fit
from captionzoo.trainers.profiling import Profiler
from captionzoo.trainers.replicas import Replicas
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


@dataclass(frozen=True)
class Sitting:
    """What may differ from one sitting to the next, since it leaves the weights as they would be."""

    crew: Crew
    save_every: int | None
    workers: int | None
    input_service: str | None
    profile: bool
    wandb_project: str | None

    def sit(self, request: Request, job: Job, run: Run, state: Arrays, progress: Progress) -> Progress:
        try:
            return self._fit(self._replicas(request, job, state), request, job, run, progress)
        except tf.errors.ResourceExhaustedError as error:
            raise UserError(
                "Training ran out of memory or disk space; the last checkpoint is kept. Free some, or train a smaller "
                "model or --batch-size into a new folder."
            ) from error

    def _replicas(self, request: Request, job: Job, state: Arrays) -> Replicas:
        crew, learners = self.crew, []
        for device in crew.devices:
            with tf.device(device):
                learners.append(build_learner(request, job, state))
        if crew.replicas > 1:
            own = {name: np.asarray(array, order="C") for name, array in learners[0].state().items()}
            chiefs = safetensors.numpy.load(crew.from_chief(safetensors.numpy.save(own)))
            for learner in learners:
                learner.restore(chiefs)
        return Replicas(
            learners, crew, Share(job.training_batches, request.training.accumulate, crew.replicas, crew.ranks)
        )

    def _fit(self, replicas: Replicas, request: Request, job: Job, run: Run, progress: Progress) -> Progress:
        learner, budget, keeper = replicas.learners[0], Budget(**progress.budget), None
        with ExitStack() as opened:
            if self.crew.is_chief:
                spread = f" on {self.crew.replicas} replicas" if self.crew.replicas > 1 else ""
                log.info(
                    f"Training {run.description.model} ({learner.model.count_params():,} parameters, "
                    f"{learner.model.dtype_policy.name}){spread} for {budget}, from step {progress.step}."
                )
                spent = budget.spent(progress.step, progress.seconds)
                tracker = Tracker(run, progress, spent, examples=job.examples, wandb_project=self.wandb_project)
                keeper = Keeper(learner, job, run, opened.enter_context(closing(tracker)), progress, self.save_every)
            profiler = opened.enter_context(closing(Profiler(run.logs if self.profile and keeper else None)))
            feed = opened.enter_context(closing(self._feed(replicas.share, request, job, progress.step)))
            progress = fit(replicas, feed, keeper, progress, profiler)
        if self.profile and keeper:
            log.info(profiler.report())
        return progress

    def _feed(self, share: Share, request: Request, job: Job, step: int) -> Source:
        start = step * share.batches_per_step
        if self.input_service:
            return ServiceFeed(share, start, job_identity(request, job), self.input_service)
        return Feed(share, start, self.workers)
