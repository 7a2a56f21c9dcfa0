"""What the models' threads are busy with, for the page's progress bars."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from captionzoo.downloads import arrived_bytes


@dataclass
class Task:
    """What one thread is doing, and for which of the page's jobs."""

    job: str
    doing: str
    announced: tuple[str, float] | None = None  # the last download that it began: the model, and its megabytes

    def summary(self) -> dict[str, Any]:
        """As /api/status gives it."""
        download = None
        if self.announced and (arrived := arrived_bytes(self.announced[0])) is not None:
            name, megabytes = self.announced
            download = {"name": name, "arrived_bytes": arrived, "total_bytes": round(megabytes * 1e6)}
        return {"job": self.job, "doing": self.doing, "download": download}


class Progress(logging.Handler):
    """Hears of downloads from the hub module's log, so that it need not know which models a job will want."""

    source = logging.getLogger("captionzoo.pretrained.hub")

    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[int, Task] = {}  # by thread

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Follows downloads until the block ends."""
        level = self.source.level
        self.source.setLevel(logging.INFO)
        self.source.addHandler(self)
        try:
            yield
        finally:
            self.source.removeHandler(self)
            self.source.setLevel(level)

    @contextmanager
    def task(self, job: str, doing: str) -> Iterator[None]:
        """Reports this thread as busy until the block ends."""
        self._tasks[threading.get_ident()] = Task(job, doing)
        try:
            yield
        finally:
            del self._tasks[threading.get_ident()]

    def emit(self, record: logging.LogRecord) -> None:
        """Notes a download that this thread begins."""
        if record.msg.startswith("Downloading") and (task := self._tasks.get(threading.get_ident())):
            task.announced = cast(tuple[str, float], record.args)

    def summaries(self) -> list[dict[str, Any]]:
        """Every task that is under way."""
        return [task.summary() for task in list(self._tasks.values())]
