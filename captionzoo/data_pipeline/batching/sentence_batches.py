"""Classification batches: a row is a sentence's tokens, or its ready-made vector, and its label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, drop_words
from captionzoo.data_pipeline.vocabulary import PAD


def pad_tokens(rows: Sequence[Sequence[int]], length: int) -> dict[str, np.ndarray]:
    """The `tokens` [rows, length] and `lengths` that a classifier takes."""
    tokens = np.full((len(rows), length), PAD, "int32")
    for index, row in enumerate(rows):
        tokens[index, : len(row)] = row
    return {"tokens": tokens, "lengths": np.array([len(row) for row in rows], "int32")}


@dataclass(frozen=True)
class SentenceBatches:
    """A classifier's batches. The rows that only fill one weigh nothing."""

    inputs: list[list[int]] | np.ndarray  # tokens or vectors
    labels: np.ndarray
    label_weights: np.ndarray  # how much a row of each label counts in the loss
    plan: BatchPlan
    max_tokens: int
    seed: int = 0
    word_dropout: float = 0.0

    @property
    def batches_per_epoch(self) -> int:
        return self.plan.batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        planned, length = self.plan.at(index)
        real = planned != NO_ROW
        rows = np.where(real, planned, planned[0])
        labels = self.labels[rows]
        targets = {"labels": labels, "row_weights": self.label_weights[labels] * real}
        if isinstance(self.inputs, np.ndarray):
            return targets | {"vectors": self.inputs[rows]}
        text = pad_tokens([self.inputs[row] for row in rows], min(length, self.max_tokens))
        rng = np.random.default_rng([self.seed, index, 1])
        return targets | text | {"tokens": drop_words(text["tokens"], self.word_dropout, rng)}
