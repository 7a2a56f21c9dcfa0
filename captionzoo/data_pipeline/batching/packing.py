"""Puts texts of uneven length into a few batch shapes with little padding."""

from collections.abc import Iterable, Sequence

import numpy as np

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN

LENGTH_STEP = 4
MIN_BATCHES_PER_BUCKET = 8  # each bucket costs a compilation, which a handful of batches would not repay
NO_ROW = -1


def bucket_lengths(lengths: np.ndarray, count: int) -> np.ndarray:
    """At most `count` padded lengths, ascending. Each next one is the one that saves the most padding."""
    sizes, rows = np.unique(-(-np.maximum(lengths, 1) // LENGTH_STEP) * LENGTH_STEP, return_counts=True)

    def padded_total(bounds: list[int]) -> int:
        return int(np.array(bounds)[np.searchsorted(bounds, sizes)] @ rows)

    chosen = [int(sizes[-1])]
    for _ in range(min(count, len(sizes)) - 1):
        chosen = min((sorted([*chosen, int(size)]) for size in sizes if size not in chosen), key=padded_total)
    return np.array(chosen)


class BatchPlan:
    """Which rows make the batch at an index, and how long it is: a pure function of the lengths, seed and index.

    An epoch holds each row once. Its one short batch is filled up with NO_ROW.
    """

    def __init__(self, lengths: np.ndarray, batch_size: int, buckets: int, seed: int) -> None:
        self.batch_size = min(batch_size, len(lengths))
        self.batches_per_epoch = -(-len(lengths) // self.batch_size)
        bounds = bucket_lengths(lengths, min(buckets, self.batches_per_epoch // MIN_BATCHES_PER_BUCKET))
        self._padded_lengths = bounds[np.searchsorted(bounds, lengths)]
        self._seed = seed
        self._latest = (-1, np.empty(0, int))

    def at(self, index: int) -> tuple[np.ndarray, int]:
        """The batch's rows, and its padded length."""
        epoch, place = divmod(index, self.batches_per_epoch)
        planned_epoch, batches = self._latest  # read once, as threads share the plan
        if planned_epoch != epoch:
            batches = self._plan(epoch)
            self._latest = (epoch, batches)
        rows = batches[place]
        return rows, int(self._padded_lengths[rows[rows != NO_ROW]].max())

    def _plan(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, epoch])
        shuffled = rng.permutation(len(self._padded_lengths))
        by_bucket = shuffled[np.argsort(self._padded_lengths[shuffled], kind="stable")]
        filled = np.pad(by_bucket, (0, -len(by_bucket) % self.batch_size), constant_values=NO_ROW)
        return rng.permutation(filled.reshape(-1, self.batch_size))


def pack_texts(rows: Sequence[Iterable[Sequence[int]]], length: int, max_tokens: int) -> dict[str, np.ndarray]:
    """Lays each row's texts end to end, as `tokens`, `positions` and next-token `targets` [rows, length].

    A text takes one place more than its tokens. One cut at `max_tokens` or the row's end is not taught to end there.
    """
    tokens, positions, targets = np.full((3, len(rows), length), PAD, "int32")
    for row, texts in enumerate(rows):
        start = 0
        for text in texts:
            whole = [START, *text[: max_tokens + 1], END][: min(max_tokens + 1, length - start) + 1]
            end = start + len(whole) - 1
            tokens[row, start:end] = whole[:-1]
            targets[row, start:end] = whole[1:]
            positions[row, start:end] = range(end - start)
            start = end
    return {"tokens": tokens, "positions": positions, "targets": targets}


def drop_words(tokens: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Hides a share of the words already written, so that a model leans on its input instead of reciting."""
    return np.where((tokens > UNKNOWN) & (rng.random(tokens.shape) < share), UNKNOWN, tokens)
