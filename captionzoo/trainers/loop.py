"""The one training loop. It knows batches, a learner and a run folder, and no model by name."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from captionzoo.checkpoints.run_folder import Progress, Run
from captionzoo.checkpoints.weights import weight_arrays
from captionzoo.data_pipeline.loader import Batches, Feed
from captionzoo.errors import UserError
from captionzoo.trainers.config import Budget
from captionzoo.trainers.job import Job
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.profiling import Profiler
from captionzoo.trainers.tracking import Tracker

log = logging.getLogger(__name__)

VALIDATIONS = 20  # over the budget
MIN_STEPS_BETWEEN_VALIDATIONS = 50
SECONDS_BETWEEN_SAVES = 45


def fit(
    learner: Learner,
    feed: Feed,
    job: Job,
    *,
    run: Run,
    progress: Progress,
    budget: Budget,
    tracker: Tracker,
    profiler: Profiler,
    save_every: int | None,
) -> Progress:
    """Trains until the budget is spent or validation stops improving. Ctrl-C and SIGTERM save first."""
    config = learner.config
    sample = job.sampler(learner.model) if job.sampler else list
    score = job.scorer(learner.model) if job.scorer else None
    began = time.monotonic() - progress.seconds
    saved_at = progress.seconds
    with _interruption() as interrupted:
        while not progress.finished:
            spent_before = budget.spent(progress.step, progress.seconds)
            with profiler.phase("input"):
                batches = [next(feed) for _ in range(config.accumulate)]
            with profiler.step(batches):
                # The middle of the step, so that neither the first nor the last is taken at a rate of zero.
                learning_rate = config.learning_rate_at(budget.spent(progress.step + 0.5, time.monotonic() - began))
                sums = learner.step(batches, learning_rate)
            loss = _finite(sums.loss / sums.count, progress)
            progress = replace(progress, step=progress.step + 1, seconds=time.monotonic() - began, loss=loss)
            spent = budget.spent(progress.step, progress.seconds)
            progress = replace(progress, finished=spent >= 1, examples=progress.examples + round(sums.examples))
            tracker.step(progress, spent, learning_rate)

            passed_mark = math.floor(spent * VALIDATIONS) > math.floor(spent_before * VALIDATIONS)
            rested = progress.step - progress.validated_step >= MIN_STEPS_BETWEEN_VALIDATIONS
            validating = progress.finished or (passed_mark and rested)
            if validating:
                with profiler.phase("validation"), learner.averaged():
                    progress = _validate(learner, job.validation_batches, score, run, progress)
                    tracker.validation(progress, sample())

            stopping = interrupted.is_set()
            due = progress.step % save_every == 0 if save_every else progress.seconds - saved_at > SECONDS_BETWEEN_SAVES
            if due or validating or stopping:
                with profiler.phase("saving"):
                    run.save_latest(learner.state(), progress)
                saved_at = progress.seconds
            if stopping and not progress.finished:
                log.info("\nSaved at step %d. The same command goes on from there.", progress.step)
                raise KeyboardInterrupt
    return progress


def _validate(
    learner: Learner, validation: Batches | None, score: Callable[[], float] | None, run: Run, progress: Progress
) -> Progress:
    """Keeps the weights if they are the best so far. With nothing to validate on, the newest count as best.

    Outputs go on improving after their loss has stopped. From then on the job's score, or accuracy, decides.
    """
    entry = {"step": progress.step, "seconds": progress.seconds, "loss": progress.loss}
    improved = True
    if validation is not None:
        measured = learner.measure(validation)
        entry |= {"validation_loss": _finite(measured["loss"], progress), "validation_accuracy": measured["accuracy"]}
        improved = all(measured["loss"] < earlier["validation_loss"] for earlier in progress.history)
        scores = [earlier["validation_score"] for earlier in progress.history if "validation_score" in earlier]
        if scores or not improved:
            entry["validation_score"] = score() if score else measured["accuracy"]
            improved = all(entry["validation_score"] > earlier for earlier in scores)
    if improved:
        run.save_best(weight_arrays(learner.model))
    stale = 0 if improved else progress.stale_validations + 1
    out_of_patience = 0 < learner.config.patience <= stale and not progress.finished
    if out_of_patience:
        log.info("\nStopping early: validation has not improved since step %d.", progress.best_step)
    return replace(
        progress,
        history=[*progress.history, entry],
        best_step=progress.step if improved else progress.best_step,
        stale_validations=stale,
        finished=progress.finished or out_of_patience,
    )


def _finite(loss: float, progress: Progress) -> float:
    if not math.isfinite(loss):
        raise UserError(
            f"The loss became {loss} after step {progress.step}; the last good weights are kept. "
            "Train again into a new folder with a lower --learning-rate."
        )
    return loss


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that a step is never cut in half."""
    interrupted = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: interrupted.set()) for number in signals}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
