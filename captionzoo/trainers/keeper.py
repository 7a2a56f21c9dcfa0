"""The chief's part of the loop: validating, saving and reporting."""

import logging
import math
from dataclasses import replace

from captionzoo.checkpoints.run_folder import Progress, Run
from captionzoo.errors import UserError
from captionzoo.trainers.job import Job
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.tracking import Tracker

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 45


class Keeper:
    def __init__(
        self, learner: Learner, job: Job, run: Run, tracker: Tracker, start: Progress, save_every: int | None
    ) -> None:
        self.tracker = tracker
        self._learner, self._validation, self._run = learner, job.validation_batches, run
        self._sample = job.sampler(learner.model) if job.sampler else list
        self._score = job.scorer(learner.model) if job.scorer else None
        self._saved, self._save_every = start, save_every

    def is_due(self, progress: Progress) -> bool:
        if self._save_every:
            return progress.step % self._save_every == 0
        return progress.seconds - self._saved.seconds > SECONDS_BETWEEN_SAVES

    def save(self, progress: Progress) -> None:
        if progress.step > self._saved.step:
            self._run.save_latest(self._learner.state(), progress)
            self._saved = progress

    def validate(self, progress: Progress) -> tuple[Progress, list[str]]:
        """Also gives sample outputs."""
        with self._learner.averaged():
            return self._judged(progress), self._sample()

    def _judged(self, progress: Progress) -> Progress:
        """Decides whether the weights are the best so far. With nothing to validate on, the newest count as best.

        Captions and labels go on improving after their loss has stopped. Then the job's score, or accuracy, decides.
        """
        entry = {"step": progress.step, "seconds": progress.seconds, "loss": progress.loss}
        improved = True
        if self._validation is not None:
            measured = self._learner.measure(self._validation)
            loss = finite(measured["loss"], progress)
            entry |= {"validation_loss": loss, "validation_accuracy": measured["accuracy"]}
            improved = all(loss < earlier["validation_loss"] for earlier in progress.history)
            scores = [earlier["validation_score"] for earlier in progress.history if "validation_score" in earlier]
            if scores or not improved:
                entry["validation_score"] = self._score() if self._score else measured["accuracy"]
                improved = all(entry["validation_score"] > earlier for earlier in scores)
        stale = 0 if improved else progress.stale_validations + 1
        out_of_patience = 0 < self._learner.config.patience <= stale and not progress.finished
        if out_of_patience:
            log.info("\nStopping early: validation has not improved since step %d.", progress.best_step)
        return replace(
            progress,
            history=[*progress.history, entry],
            best_step=progress.step if improved else progress.best_step,
            stale_validations=stale,
            finished=progress.finished or out_of_patience,
        )


def finite(loss: float, progress: Progress) -> float:
    if not math.isfinite(loss):
        raise UserError(
            f"The loss became {loss} after step {progress.step}; the last good weights are kept. "
            "Train again into a new folder with a lower --learning-rate."
        )
    return loss
