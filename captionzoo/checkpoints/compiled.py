"""Runs the shared search as one XLA program, at a few batch sizes so that little is ever compiled."""

from collections.abc import Callable
from functools import cache

import numpy as np

from captionzoo.compiling import compiled
from captionzoo.decoding.constraints import IMPOSSIBLE
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.zoo.contracts import Batch, Generator, Tensor

BATCH_SIZES = (1, 8, 32)


class CompiledSearch:
    def __init__(self, model: Generator, constants: Batch) -> None:
        self.model, self.constants = model, constants
        self.program = cache(self._compile)

    def __call__(
        self, inputs: dict[str, np.ndarray], options: SearchOptions, seeds: np.ndarray
    ) -> list[list[tuple[np.ndarray, float]]]:
        """For each input, its tokens and scores, best first."""
        found = []
        for start in range(0, len(seeds), BATCH_SIZES[-1]):
            rows = np.arange(start, min(start + BATCH_SIZES[-1], len(seeds)))
            filled = np.resize(rows, next(size for size in BATCH_SIZES if size >= len(rows)))
            tokens, scores = self.program(options)(
                {name: array[filled] for name, array in inputs.items()}, seeds[filled]
            )
            for beams, beam_scores in zip(tokens.numpy()[: len(rows)], scores.numpy().tolist(), strict=False):
                real = [pair for pair in zip(beams, beam_scores, strict=True) if pair[1] > IMPOSSIBLE / 2]
                found.append(real or [(beams[0], beam_scores[0])])
        return found

    def _compile(self, options: SearchOptions) -> Callable[[Batch, Tensor], Hypotheses]:
        def search(inputs: Batch, seeds: Tensor) -> Hypotheses:
            return generate(self.model, inputs | self.constants, options, seeds)

        return compiled(search)
