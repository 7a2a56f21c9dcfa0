"""Tells the progress bar, TensorBoard and, if asked, Weights & Biases how a run is going."""

import hashlib
import logging
import os
import time
from typing import Any

import keras

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UserError
from captionzoo.progress import ProgressBar
from captionzoo.trainers.event_file import EventFile
from captionzoo.trainers.trainer import Trainer

log = logging.getLogger(__name__)

STEPS_BETWEEN_SCALARS = 25


class Tracker(keras.callbacks.Callback):
    """Reports the loss, the learning rate and the speed as training goes, and each validation with its samples."""

    def __init__(self, trainer: Trainer, run: Run, wandb_project: str | None = None) -> None:
        super().__init__()
        self._trainer = trainer
        self._events = EventFile(run.logs)
        self._wandb = _start_wandb(run, wandb_project) if wandb_project else None
        layout = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self._bar = ProgressBar(label="Training", total=1.0, bar_format=layout, smoothing=0.05, delay=0)

    def on_train_begin(self, logs: Any = None) -> None:
        self._bar.n = self._bar.last_print_n = self._trainer.spent()
        self._mark = (time.monotonic(), self._trainer.progress)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update(min(self._trainer.spent(), 1.0) - self._bar.n)
        if self._trainer.progress.step % STEPS_BETWEEN_SCALARS == 0:
            self._report_training()

    def on_test_begin(self, logs: Any = None) -> None:
        if self._trainer.progress.finished and self._trainer.progress.step > self._mark[1].step:
            self._report_training()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        progress = self._trainer.progress
        scalars = {name: value for name, value in progress.history[-1].items() if name.startswith("validation")}
        self._log(progress.step, scalars)
        if self._trainer.samples:
            self._events.text(progress.step, "samples", self._trainer.samples)
        figures = [
            f"{name.replace('_', ' ')} {value:.3f}" for name, value in {"loss": progress.loss, **scalars}.items()
        ]
        with ProgressBar.external_write_mode():
            log.info("step %d, %.0f s: %s", progress.step, progress.seconds, ", ".join(figures))

    def on_train_end(self, logs: Any = None) -> None:
        self._bar.close()

    def close(self) -> None:
        """Also for a run that has failed."""
        self._bar.close()
        if self._wandb:
            self._wandb.finish()

    def _report_training(self) -> None:
        trainer = self._trainer
        examples = self._trainer.job.examples
        trainer.read_losses()
        then, earlier = self._mark
        now, progress = self._mark = (time.monotonic(), trainer.progress)
        rate = (progress.examples - earlier.examples) / (now - then)
        self._bar.set_postfix_str(f"step {progress.step}, loss {progress.loss:.3f}, {rate:,.0f} {examples}/s")
        scalars = {"loss": progress.loss, "learning_rate": trainer.learning_rate, f"{examples}_per_second": rate}
        self._log(progress.step, scalars)

    def _log(self, step: int, scalars: dict[str, float]) -> None:
        self._events.scalars(step, scalars)
        if self._wandb:
            self._wandb.log(scalars, step=step)


def _start_wandb(run: Run, project: str) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # on by default, and read as it is imported
    try:
        import wandb
    except ImportError:
        raise UserError('--wandb needs its extra. In the checkout, run: pip install ".[wandb]"') from None
    # The same id whenever the run is resumed, so that it goes on in the same charts.
    identity = hashlib.sha256(f"{run.folder.resolve()} {run.description.created}".encode()).hexdigest()[:16]
    began = run.description
    config = {"model": began.model} | began.config | began.options | began.training
    private = wandb.Settings(console="off", disable_git=True, save_code=False)
    run.logs.mkdir(exist_ok=True)
    try:
        return wandb.init(
            project=project, name=run.name, id=identity, resume="allow", dir=run.logs, config=config, settings=private
        )
    except wandb.Error as error:
        raise UserError(f"Weights & Biases did not start: {error}") from error
