"""What the models' threads are busy with, for the page's progress bars."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

from captionzoo.downloads import arrived_bytes


@dataclass
class Task:
    """What one thread is doing, and for which of the page's jobs."""

    job: str
    doing: str
    announced: tuple[str, float] | None = None  # the last download that it began: the model, and its megabytes
    converts: bool = False

    def summary(self) -> dict[str, Any]:
        """As /api/status gives it."""
        download = None
        if self.announced and (arrived := arrived_bytes(self.announced[0])) is not None:
            name, megabytes = self.announced
            download = {"name": name, "arrived_bytes": arrived, "total_bytes": round(megabytes * 1e6)}
        doing = f"{self.doing}, which takes longer the first time" if self.converts else self.doing
        return {"job": self.job, "doing": doing, "download": download}


class Progress(logging.Handler):
    """Hears of downloads and conversions from the log, so that it need not know which models a job will want."""

    sources = tuple(map(logging.getLogger, ("captionzoo.pretrained.hub", "captionzoo.runtime.programs")))

    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[int, Task] = {}  # by thread

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Follows the log until the block ends."""
        with ExitStack() as undo:
            for source in self.sources:
                undo.callback(source.setLevel, source.level)
                undo.callback(source.removeHandler, self)
                source.setLevel(logging.INFO)
                source.addHandler(self)
            yield

    @contextmanager
    def task(self, job: str, doing: str) -> Iterator[None]:
        """Reports this thread as busy until the block ends."""
        self._tasks[threading.get_ident()] = Task(job, doing)
        try:
            yield
        finally:
            del self._tasks[threading.get_ident()]

    def emit(self, record: logging.LogRecord) -> None:
        """Notes a download or a conversion that this thread begins."""
        task = self._tasks.get(threading.get_ident())
        if task and record.msg.startswith("Downloading"):
            task.announced = cast(tuple[str, float], record.args)
        elif task and record.msg.startswith("Converting"):
            task.converts = True

    def summaries(self) -> list[dict[str, Any]]:
        """Every task that is under way."""
        return [task.summary() for task in list(self._tasks.values())]
