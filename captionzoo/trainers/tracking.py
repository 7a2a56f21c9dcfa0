"""Tells the progress bar, TensorBoard and, if asked, Weights & Biases how a run is going."""

import hashlib
import logging
import os
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from captionzoo.checkpoints.run_folder import Progress, Run
from captionzoo.errors import UserError
from captionzoo.storage import cannot_write

log = logging.getLogger(__name__)

STEPS_BETWEEN_SCALARS = 25


class Tracker:
    def __init__(self, run: Run, progress: Progress, spent: float, *, examples: str, wandb_project: str | None) -> None:
        self._examples, self._logs = examples, run.logs
        self._wandb = _start_wandb(run, wandb_project) if wandb_project else None
        with self._writing():
            self._writer = tf.summary.create_file_writer(str(run.logs))
        layout = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self._bar = tqdm(total=1.0, initial=spent, bar_format=layout, disable=None, leave=False, smoothing=0.05)
        self._mark = (time.monotonic(), progress.examples)

    def step(self, progress: Progress, spent: float, learning_rate: float) -> None:
        self._bar.update(min(spent, 1.0) - self._bar.n)
        if progress.step % STEPS_BETWEEN_SCALARS and not progress.finished:
            return
        (then, examples_then), self._mark = self._mark, (time.monotonic(), progress.examples)
        rate = (progress.examples - examples_then) / (self._mark[0] - then)
        self._bar.set_postfix_str(f"step {progress.step}, loss {progress.loss:.3f}, {rate:,.0f} {self._examples}/s")
        scalars = {"loss": progress.loss, "learning_rate": learning_rate, f"{self._examples}_per_second": rate}
        self._log(progress.step, scalars)

    def validation(self, progress: Progress, samples: list[str]) -> None:
        scalars = {name: value for name, value in progress.history[-1].items() if name.startswith("validation")}
        self._log(progress.step, scalars)
        with self._writing(), self._writer.as_default():
            if samples:
                # Indented, because TensorBoard reads text as Markdown and users' words must stay text.
                tf.summary.text("samples", textwrap.indent("\n".join(samples), "    "), step=progress.step)
            self._writer.flush()
        figures = [
            f"{name.replace('_', ' ')} {value:.3f}" for name, value in {"loss": progress.loss, **scalars}.items()
        ]
        with tqdm.external_write_mode():
            log.info("step %d, %.0f s: %s", progress.step, progress.seconds, ", ".join(figures))

    def _log(self, step: int, scalars: dict[str, float]) -> None:
        with self._writing(), self._writer.as_default():
            for name, value in scalars.items():
                tf.summary.scalar(name, value, step=step)
        if self._wandb:
            self._wandb.log(scalars, step=step)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise cannot_write(self._logs, error.message) from error

    def close(self) -> None:
        self._bar.close()
        with suppress(tf.errors.OpError):  # a full disk has been reported already
            self._writer.close()
        if self._wandb:
            self._wandb.finish()


def _start_wandb(run: Run, project: str) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # on by default, and read as it is imported
    try:
        import wandb
    except ImportError:
        raise UserError('--wandb needs its extra. In the checkout, run: pip install ".[wandb]"') from None
    # The same id for every sitting of a run, so that a resumed one goes on in the same charts.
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
