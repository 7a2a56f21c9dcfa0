"""Applies a function of token batches to any number of texts, those of like length together."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from captionzoo.data_pipeline.batching.sentence_batches import pad_tokens
from captionzoo.runtime.compiling import compiled
from captionzoo.runtime.devices import abreast, lane_count, on_gpu
from captionzoo.zoo.contracts import Batch, Tensor

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 512, 8192  # small batches stay in a CPU's cache
_ANY_SHAPE = {"tokens": tf.TensorSpec([None, None], "int32"), "lengths": tf.TensorSpec([None], "int32")}


class ByLength:
    """Begins with one graph that takes any shape at once. Once it has had enough work, XLA compiles a few shapes."""

    compile_after = 1000  # batches; by then, compiling would have paid for itself

    def __init__(self, function: Callable[[Batch], Tensor], weights: Batch, max_tokens: int) -> None:
        def with_weights(batch: Batch) -> Tensor:
            return function(batch | weights)

        self.max_tokens, self._batches_run = max_tokens, 0
        self._traced = tf.function(with_weights, autograph=False)
        self._compiled = compiled(with_weights)
        self._batch_tokens = GPU_BATCH_TOKENS if on_gpu() else CPU_BATCH_TOKENS

    def __call__(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        if len(rows) == 1:
            return self._run([list(rows)])[0]
        order = np.argsort([-len(row) for row in rows], kind="stable")
        batches, outputs = self._batches([rows[index] for index in order]), []
        with tqdm(total=len(rows), unit="text", disable=None, leave=False, delay=2) as progress:
            while several := list(islice(batches, 8 * lane_count())):
                outputs += self._run(several)
                progress.update(sum(map(len, several)))
        return np.concatenate(outputs)[np.argsort(order)]

    def _batches(self, longest_first: list[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
        start = 0
        while start < len(longest_first):
            count, _ = self._shape(len(longest_first[start]))
            yield longest_first[start : start + count]
            start += count

    def _shape(self, longest: int) -> tuple[int, int]:
        """Lengths go 8, 12, 16, 24, 32, 48 and so on."""
        step = max(2 ** (longest - 1).bit_length() // 4, 4)
        length = min(max(-(-longest // step) * step, 8), self.max_tokens)
        return max(self._batch_tokens // length, 1), length

    def _run(self, batches: list[list[Sequence[int]]]) -> list[np.ndarray]:
        self._batches_run += len(batches)
        return abreast(self._run_compiled if self._batches_run > self.compile_after else self._run_flexible, batches)

    @cached_property
    def _flexible(self) -> Callable[[Batch], Tensor]:
        """Called as a tf.function from several threads, it would warn of retracing."""
        return self._traced.get_concrete_function(_ANY_SHAPE)

    def _run_flexible(self, rows: list[Sequence[int]]) -> np.ndarray:
        return self._flexible(pad_tokens(rows, len(rows[0]))).numpy()

    def _run_compiled(self, rows: list[Sequence[int]]) -> np.ndarray:
        count, length = self._shape(len(rows[0]))
        filling = [rows[0]] * (count - len(rows) if len(rows) > 1 else 0)
        return self._compiled(pad_tokens(rows + filling, length)).numpy()[: len(rows)]
