"""Saving and stopping early, as Keras callbacks."""

import logging
from dataclasses import replace
from typing import Any

import keras

from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.schemas import Progress
from captionzoo.trainers.trainer import Trainer

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 45


class Checkpointer(keras.callbacks.Callback):
    """Saves the run `every` so many steps, or else by the clock, and after each validation and at the end."""

    def __init__(self, trainer: Trainer, run: Run, every: int | None = None) -> None:
        super().__init__()
        self._trainer = trainer
        self._run = run
        self._every = every
        self._saved = Progress()

    def on_train_begin(self, logs: Any = None) -> None:
        self._saved = self._trainer.progress

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        # Not at the end of the step before, which may have had a validation to come.
        waited = self._trainer.progress.seconds - self._saved.seconds
        if batch % self._every == 0 if self._every else waited > SECONDS_BETWEEN_SAVES:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._save()

    def on_train_end(self, logs: Any = None) -> None:
        self._save()

    def _save(self) -> None:
        trainer = self._trainer
        if trainer.progress.step > self._saved.step:
            trainer.read_losses()
            with trainer.stopwatch.phase("saving"):
                self._run.save_latest(trainer.replicas[0].state(), trainer.progress)
            self._saved = trainer.progress


class EarlyStopping(keras.callbacks.Callback):
    """Finishes the run after `patience` validations without improvement. Unlike Keras's, its count is stored."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        progress = self._trainer.progress
        if 0 < self._trainer.config.patience <= progress.stale_validations and not progress.finished:
            log.info("\nStopping early: validation has not improved since step %d.", progress.best_step)
            self._trainer.progress = replace(progress, finished=True)
