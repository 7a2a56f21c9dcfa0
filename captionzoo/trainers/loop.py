"""The one training loop. It knows batches, replicas and a keeper of the run, and no model by name."""

import json
import logging
import math
import threading
import time
from dataclasses import asdict, replace
from typing import Any, Protocol

from captionzoo.checkpoints.run_folder import Progress
from captionzoo.errors import UserError
from captionzoo.interruption import on_interruption
from captionzoo.trainers.config import Budget
from captionzoo.trainers.crew import Crew
from captionzoo.trainers.keeper import Keeper, finite
from captionzoo.trainers.profiling import Profiler
from captionzoo.trainers.replicas import Replicas

log = logging.getLogger(__name__)

VALIDATIONS = 20  # over the budget
MIN_STEPS_BETWEEN_VALIDATIONS = 50


class Source(Protocol):
    def __next__(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


def fit(replicas: Replicas, feed: Source, keeper: Keeper | None, progress: Progress, profiler: Profiler) -> Progress:
    """Trains until the budget is spent or validation stops improving. Ctrl-C and SIGTERM save first.

    Every process of a cluster takes the same turns here. Only the chief has a keeper.
    """
    crew, config, budget = replicas.crew, replicas.learners[0].config, Budget(**progress.budget)
    began, batches_per_step = time.monotonic() - progress.seconds, replicas.share.batches_per_step
    interrupted = threading.Event()
    with on_interruption(lambda *_: interrupted.set()):  # so that a step is never cut in half
        while not progress.finished:
            spent_before = budget.spent(progress.step, progress.seconds)
            try:
                with profiler.phase("input"):
                    batches = [next(feed) for _ in range(batches_per_step)]
            except (UserError, OSError):
                if keeper:
                    keeper.save(progress)
                raise
            with profiler.step(batches):
                # The middle of the step, so that neither the first nor the last is taken at a rate of zero.
                learning_rate = config.learning_rate_at(budget.spent(progress.step + 0.5, progress.seconds))
                sums = replicas.step(batches, learning_rate)
            loss = finite(sums.loss / sums.count, progress)
            seconds, stopping = crew.agree(time.monotonic() - began, interrupted.is_set())
            progress = replace(progress, step=progress.step + 1, seconds=seconds, loss=loss)
            spent = budget.spent(progress.step, progress.seconds)
            progress = replace(progress, finished=spent >= 1, examples=progress.examples + round(sums.examples))

            passed_mark = math.floor(spent * VALIDATIONS) > math.floor(spent_before * VALIDATIONS)
            rested = progress.step - progress.validated_step >= MIN_STEPS_BETWEEN_VALIDATIONS
            validating = progress.finished or (passed_mark and rested)
            if keeper:
                keeper.tracker.step(progress, spent, learning_rate)
                if validating:
                    with profiler.phase("validation"):
                        progress, samples = keeper.validate(progress)
                if validating or stopping or keeper.is_due(progress):
                    with profiler.phase("saving"):
                        keeper.save(progress)
                if validating:
                    keeper.tracker.validation(progress, samples)
            if validating or stopping:
                progress = chiefs(progress, crew)
            if stopping and not progress.finished:
                log.info("\nSaved at step %d. The same command goes on from there.", progress.step)
                raise KeyboardInterrupt
    return progress


def chiefs(progress: Progress, crew: Crew) -> Progress:
    return Progress(**json.loads(crew.from_chief(json.dumps(asdict(progress)).encode())))
