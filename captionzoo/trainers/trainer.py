"""The one training loop. It knows a job, a cluster and callbacks, and no model or backend by name."""

import logging
import math
import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import keras
import numpy as np
import safetensors.numpy

from captionzoo.checkpoints.schemas import Progress
from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.checkpoints.weights import assign_overlap
from captionzoo.data_pipeline.batching.shares import Share
from captionzoo.errors import UserError
from captionzoo.interruption import on_interruption
from captionzoo.runtime.devices import fastest_precision
from captionzoo.trainers.cluster import Cluster
from captionzoo.trainers.config import Budget
from captionzoo.trainers.losses import Sums
from captionzoo.trainers.objectives import LossMeter
from captionzoo.trainers.profiling import Stopwatch
from captionzoo.trainers.replica import Passes, Replica
from captionzoo.trainers.task import Job, Request
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel

log = logging.getLogger(__name__)

VALIDATIONS = 20  # over the budget
MIN_STEPS_BETWEEN_VALIDATIONS = 50


class Trainer:
    """Owns the step, the schedule, validation and resuming. Saving, tracking and stopping early are callbacks.

    Every process of a cluster takes the same turns here. To a callback, an epoch ends at each validation.
    """

    def __init__(
        self,
        request: Request,
        job: Job,
        cluster: Cluster | None = None,
        state: Arrays | None = None,
        optimizer: keras.Optimizer | None = None,
    ) -> None:
        self.job = job
        self.config = request.training
        self.cluster = cluster or Cluster()
        self.share = Share(job.training_batches, self.config.accumulate, self.cluster.replicas, self.cluster.ranks)
        self.replicas = [self._replica(request, rank, not state, optimizer) for rank in self.cluster.ranks]
        self._restore(state)
        self.model = self.replicas[0].model
        self.model.optimizer = self.replicas[0].optimizer  # where Keras's callbacks look for it
        self.progress = Progress()
        self.learning_rate = 0.0  # of the latest step
        self.samples: list[str] = []  # outputs at the latest validation
        self.stopwatch = Stopwatch()
        self._unread: list[Tensor] = []  # the sums of steps that the device may not have finished
        self._threads = ThreadPoolExecutor(len(self.replicas))
        self._meter = LossMeter(self.model, job.objective, self.replicas[0].constants, self.replicas[0].xla)
        self._sample = job.sampler(self.model) if job.sampler else list
        self._score = job.scorer(self.model) if job.scorer else None

    def fit(
        self,
        feed: Iterator[Batch],
        progress: Progress,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        read_every: int = 1,
    ) -> Progress:
        """Trains until the budget is spent, a callback sets `model.stop_training`, or Ctrl-C or SIGTERM comes.

        Reading the loss and the peak rate makes the host wait for the device, so it is done `read_every` steps.
        """
        self.progress = progress
        self.model.stop_training = False
        hooks = keras.callbacks.CallbackList(list(callbacks), model=self.model, epochs=None, steps=None, verbose=0)
        began = time.monotonic() - progress.seconds
        signalled = threading.Event()
        interrupted = stopped = False
        epoch_begins = True
        with on_interruption(lambda *_: signalled.set()):  # so that a step is never cut in half
            hooks.on_train_begin()
            while not (self.progress.finished or interrupted or stopped):
                step = self.progress.step
                spent_before = self.spent()
                if epoch_begins:
                    hooks.on_epoch_begin(len(self.progress.history))
                batches = self._next_batches(feed, hooks)
                hooks.on_train_batch_begin(step)
                if epoch_begins or step % read_every == 0:
                    peak = float(self.model.optimizer.learning_rate)
                # The middle of the step, so that neither the first nor the last is taken at a rate of zero.
                self.learning_rate = peak * self.config.schedule(self.spent(ahead=0.5))
                with self.stopwatch.step(batches):
                    self._unread.append(self.train_step(batches, self.learning_rate))
                    self.progress = replace(self.progress, step=step + 1)
                    if self.progress.step % read_every == 0:
                        self.read_losses()
                hooks.on_train_batch_end(step, {"loss": self.progress.loss})

                seconds, (interrupted, stopped) = self.cluster.agree(
                    time.monotonic() - began, signalled.is_set(), self.model.stop_training
                )
                self.progress = replace(self.progress, seconds=seconds)
                self.progress = replace(self.progress, finished=self.spent() >= 1)
                if epoch_begins := self.progress.finished or stopped or self._validation_is_due(spent_before):
                    self._end_epoch(hooks)
                    _, (stopped,) = self.cluster.agree(seconds, self.model.stop_training)
            self.read_losses()
            hooks.on_train_end({"loss": self.progress.loss})
        if interrupted and not self.progress.finished:
            log.info("\nSaved at step %d. The same command goes on from there.", self.progress.step)
            raise KeyboardInterrupt
        return self.progress

    def train_step(self, batches: list[Batch], learning_rate: float) -> Tensor:
        """Learns from this process's batches of one step. Returns the stacked `Sums` over all processes."""
        if self.cluster.replicas == 1:
            return self.replicas[0].step(batches, learning_rate)

        def passes(replica: Replica, rank: int, own: list[Batch]) -> Passes:
            with self.cluster.device_of(rank):
                return replica.summed_passes(own, first=rank * len(own))

        def update(replica: Replica, rank: int, summed: Passes) -> Tensor:
            with self.cluster.device_of(rank):
                return replica.update([summed], learning_rate)

        each = list(self._threads.map(passes, self.replicas, self.cluster.ranks, self.share.dealt(batches)))
        sums, *_ = self._threads.map(update, self.replicas, self.cluster.ranks, self.cluster.sum(each))
        return sums

    def spent(self, ahead: float = 0.0) -> float:
        """The share of the budget that is used up, now or so many steps ahead."""
        return Budget(**self.progress.budget).spent(self.progress.step + ahead, self.progress.seconds)

    def read_losses(self) -> None:
        """Waits for the device, and brings `progress` up to date."""
        while self._unread:
            sums = Sums(*np.asarray(self._unread.pop(0)).tolist())
            loss = _finite(sums.loss / sums.count, self.progress.step - len(self._unread))
            self.progress = replace(self.progress, loss=loss, examples=self.progress.examples + round(sums.examples))

    def _next_batches(self, feed: Iterator[Batch], hooks: keras.callbacks.CallbackList) -> list[Batch]:
        try:
            with self.stopwatch.phase("input"):
                return [next(feed) for _ in range(self.share.batches_per_step)]
        except (UserError, OSError):
            hooks.on_train_end()  # the weights are sound, so they are saved
            raise

    def _validation_is_due(self, spent_before: float) -> bool:
        passed_mark = math.floor(self.spent() * VALIDATIONS) > math.floor(spent_before * VALIDATIONS)
        return passed_mark and self.progress.step - self.progress.validated_step >= MIN_STEPS_BETWEEN_VALIDATIONS

    def _end_epoch(self, hooks: keras.callbacks.CallbackList) -> None:
        """Validates the averaged weights, which the callbacks then see too."""
        self.read_losses()
        with self.replicas[0].averaged():
            hooks.on_test_begin()
            if self.cluster.is_chief:
                with self.stopwatch.phase("validation"):
                    self.progress = self._validated()
                    self.samples = self._sample()
            self.progress = shared_progress(self.progress, self.cluster)
            entry = self.progress.history[-1]
            figures = {name.removeprefix("validation_"): entry[name] for name in entry if "validation" in name}
            hooks.on_test_end(figures)
            logs = {"loss": entry["loss"]} | {f"val_{name}": value for name, value in figures.items()}
            hooks.on_epoch_end(len(self.progress.history) - 1, logs)

    def _validated(self) -> Progress:
        """Decides whether the weights are the best so far. With nothing to validate on, the newest count as best.

        Captions and labels go on improving after their loss has stopped. Then the job's score, or accuracy, decides.
        """
        progress = self.progress
        entry = {"step": progress.step, "seconds": progress.seconds, "loss": progress.loss}
        improved = True
        if self.job.validation_batches is not None:
            measured = self._meter.measure(self.job.validation_batches)
            loss = _finite(measured["loss"], progress.step)
            entry |= {"validation_loss": loss, "validation_accuracy": measured["accuracy"]}
            improved = all(loss < earlier["validation_loss"] for earlier in progress.history)
            scores = [earlier["validation_score"] for earlier in progress.history if "validation_score" in earlier]
            if scores or not improved:
                entry["validation_score"] = self._score() if self._score else measured["accuracy"]
                improved = all(entry["validation_score"] > earlier for earlier in scores)
        return replace(
            progress,
            history=[*progress.history, entry],
            best_step=progress.step if improved else progress.best_step,
            stale_validations=0 if improved else progress.stale_validations + 1,
        )

    def _replica(self, request: Request, rank: int, is_new: bool, optimizer: keras.Optimizer | None) -> Replica:
        job = self.job
        cluster = self.cluster
        with cluster.device_of(rank):
            if optimizer and (optimizer.built or cluster.replicas > 1):  # one optimizer serves one model
                optimizer = type(optimizer).from_config(optimizer.get_config())
            constants = {name: cluster.place_whole(array) for name, array in job.constants.items()}
            model = create_model(request, job, initialized=is_new)
            replica = Replica(model, job.objective, self.config, constants, optimizer, job.augment)
        if len(cluster.ranks) > 1:
            replica.abreast = 1
        return replica

    def _restore(self, state: Arrays | None) -> None:
        """Gives every replica the chief's state, which is the run's, if it has one."""
        if state:
            self.replicas[0].restore(state)
        if self.cluster.replicas > 1:
            own = {name: np.asarray(array, order="C") for name, array in self.replicas[0].state().items()}
            chiefs = safetensors.numpy.load(self.cluster.from_chief(safetensors.numpy.save(own)))
            for replica in self.replicas:
                replica.restore(chiefs)
        elif self.cluster.device_count > 1:
            for variable in self.replicas[0].state_variables().values():
                variable.assign(self.cluster.place_whole(variable.value))


def create_model(request: Request, job: Job, initialized: bool = True) -> ZooModel:
    """The job's model with the weights that training starts from: seeded, pretrained, or a run's to fine-tune."""
    config = request.training
    # Keras draws its layers' seeds from Python's generator, which belongs to the host program.
    hosts = random.getstate()
    random.seed(config.seed)
    try:
        precision = fastest_precision() if config.precision == "auto" else config.precision
        model = request.model_class.create(job.model_config, precision)
    finally:
        random.setstate(hosts)
    if initialized and request.start_from is not None:
        assign_overlap(model, request.start_from.best_weights())
    elif initialized and job.initialize is not None:
        job.initialize(model)
    return model


def shared_progress(progress: Progress, cluster: Cluster) -> Progress:
    """The chief's, in every process."""
    return Progress.from_json(cluster.from_chief(progress.to_json().encode()))


def _finite(loss: float, step: int) -> float:
    if not math.isfinite(loss):
        raise UserError(
            f"The loss became {loss} at step {step}; the last good weights are kept. "
            "Train again into a new folder with a lower --learning-rate."
        )
    return loss
