"""Runs the shared search as one XLA program, at a few batch sizes so that little is ever compiled."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from typing import TypeVar

import numpy as np

from captionzoo.decoding.constraints import IMPOSSIBLE
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.runtime.compiling import compiled
from captionzoo.runtime.devices import abreast, lane_count, on_gpu
from captionzoo.zoo.contracts import Batch, Generator, Tensor

BATCH_SIZES = (1, 8, 32)
CPU_BATCH_SIZES = (1, 8, 16)

Found = list[tuple[np.ndarray, float]]  # an input's tokens and scores, best first
Item = TypeVar("Item")


def in_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """A short last chunk joins the one before it, since alone it would wait for a program of another size."""
    remaining, size = iter(items), BATCH_SIZES[-1]
    chunk = list(islice(remaining, size))
    while len(following := list(islice(remaining, size))) == size:
        yield chunk
        chunk = following
    if chunk:
        yield chunk + following


class CompiledSearch:
    """On a CPU, small batches are searched abreast, and each stops as soon as its own texts have ended."""

    def __init__(self, model: Generator, constants: Batch) -> None:
        self.model, self.constants = model, constants
        self.program = cache(self._compile)
        self._sizes = BATCH_SIZES if on_gpu() else CPU_BATCH_SIZES

    def __call__(self, inputs: dict[str, np.ndarray], options: SearchOptions, seeds: np.ndarray) -> list[Found]:
        share = min(len(seeds), BATCH_SIZES[-1]) / lane_count()
        size = 1 if len(seeds) == 1 else next((size for size in self._sizes[1:] if size >= share), self._sizes[-1])
        search = partial(self._search, self.program(options), inputs, seeds, size)
        parts = [np.arange(start, min(start + size, len(seeds))) for start in range(0, len(seeds), size)]
        return [found for part in abreast(search, parts) for found in part]

    def _search(
        self, program: Callable[..., Hypotheses], inputs: Batch, seeds: np.ndarray, size: int, rows: np.ndarray
    ) -> list[Found]:
        filled = np.resize(rows, size)
        tokens, scores = program({name: array[filled] for name, array in inputs.items()}, seeds[filled])
        found = []
        for beams, beam_scores in zip(np.asarray(tokens)[: len(rows)], np.asarray(scores).tolist(), strict=False):
            real = [pair for pair in zip(beams, beam_scores, strict=True) if pair[1] > IMPOSSIBLE / 2]
            found.append(real or [(beams[0], beam_scores[0])])
        return found

    def _compile(self, options: SearchOptions) -> Callable[[Batch, Tensor], Hypotheses]:
        def search(inputs: Batch, seeds: Tensor) -> Hypotheses:
            return generate(self.model, inputs | self.constants, options, seeds)

        return compiled(search)
