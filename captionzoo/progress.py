"""Shows how long work is going: as a bar on a terminal, and as an occasional line of the log anywhere else."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15


class ProgressBar(tqdm):
    """Short work shows nothing, and a bar leaves nothing behind."""

    def __init__(self, items: Iterable[Any] | None = None, label: str = "", **options: Any) -> None:
        super().__init__(items, label, disable=None, leave=False, **{"delay": 2} | options)
        self._label = label
        self._began = self._logged = time.monotonic()
        self._counted = 0.0

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in self.iterable:
                yield item
                self.update()

    def update(self, n: float | None = 1) -> bool | None:
        """Counts `n` more items as done."""
        if not self.disable:
            return super().update(n)
        self.n += n
        self._counted += n or 0
        if (now := time.monotonic()) - self._logged >= SECONDS_BETWEEN_LINES and self._counted:
            self._logged = now
            log.info("%s: %s.", self._label, self._standing(now - self._began))
        return None

    def _standing(self, seconds: float) -> str:
        if not self.total:
            return f"{self.n:,} so far"
        done = f"{self.n / self.total:.0%}" if isinstance(self.total, float) else f"{self.n:,} of {self.total:,}"
        return f"{done}, {self.format_interval(max(self.total - self.n, 0) * seconds / self._counted)} left"
