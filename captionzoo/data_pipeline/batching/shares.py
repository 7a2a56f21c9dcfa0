"""Deals a step's batches out to replicas, so that together they see exactly what one replica would."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from captionzoo.data_pipeline.batching.loader import Batches
from captionzoo.errors import UsageError

Batch = dict[str, Any]


def is_by_row(name: str) -> bool:
    """Whether a batch's array of that name has an entry for each row."""
    return not name.startswith("shortlist")


@dataclass(frozen=True)
class Share:
    """What the replicas of one process take of each step. As `Batches`, it is just the batches that they need.

    A replica takes whole batches if they go evenly among the replicas. Otherwise each batch is first cut into slices.
    """

    batches: Batches
    accumulate: int
    replicas: int = 1  # in all processes
    ranks: range = range(1)  # of those in this process

    @property
    def batches_per_step(self) -> int:
        """How many of a step's batches this process needs."""
        return self._pieces(self.ranks[-1])[-1][0] - self._pieces(self.ranks[0])[0][0] + 1

    @property
    def batches_per_epoch(self) -> int:
        return self.batches.batches_per_epoch * self.batches_per_step // self.accumulate

    def place(self, index: Any) -> Any:
        """Where the share's batch stands among all batches. It takes a tensor too."""
        first = self._pieces(self.ranks[0])[0][0]
        return index // self.batches_per_step * self.accumulate + first + index % self.batches_per_step

    def batch(self, index: int) -> dict[str, np.ndarray]:
        return self.batches.batch(self.place(index))

    def dealt(self, batches: list[Batch]) -> list[list[Batch]]:
        """From the share's batches of one step, those of each of its replicas."""
        first = self.place(0)
        return [
            [self._slice(batches[batch - first], part) for batch, part in self._pieces(rank)] for rank in self.ranks
        ]

    @property
    def _slices(self) -> int:
        return self.replicas // math.gcd(self.accumulate, self.replicas)

    def _pieces(self, rank: int) -> list[tuple[int, int]]:
        """Which batches of the step, and which slice of each."""
        each = self.accumulate * self._slices // self.replicas
        return [divmod(piece, self._slices) for piece in range(rank * each, (rank + 1) * each)]

    def _slice(self, batch: Batch, part: int) -> Batch:
        if self._slices == 1:
            return batch
        by_row = {name: array for name, array in batch.items() if is_by_row(name)}
        if (rows := len(next(iter(by_row.values())))) < self._slices:
            raise UsageError(f"A batch of {rows} rows cannot be cut in {self._slices}. Use fewer replicas.")
        return batch | {name: array[part :: self._slices] for name, array in by_row.items()}
