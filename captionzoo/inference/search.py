"""Runs the shared search as one program, at two batch sizes so that little is ever converted or compiled."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from captionzoo.decoding.options import IMPOSSIBLE, SearchOptions
from captionzoo.runtime.devices import on_gpu
from captionzoo.runtime.programs import Arrays, Network, Program

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import Generator

CHUNK = 32  # inputs read at a time
CPU_BEAMS, GPU_BEAMS = 24, 768  # in a batch; more would not stay in a CPU's cache

Found = list[tuple[np.ndarray, float]]  # an input's tokens and scores, best first
Item = TypeVar("Item")


def in_chunks(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    """Lists of `size` items, and the rest."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def possible(tokens: np.ndarray, scores: np.ndarray) -> Found:
    """One input's hypotheses, without those that only fill up the beams."""
    pairs = list(zip(tokens, scores.tolist(), strict=True))
    return [pair for pair in pairs if pair[1] > IMPOSSIBLE / 2] or pairs[:1]


class Search:
    """`load` gives a generator, and the constants that go beside its inputs. The rest is as for `Program`."""

    def __init__(
        self,
        name: str,
        identity: object,
        load: Callable[[], tuple["Generator", Mapping[str, Any]]],
        use_xla: bool | None = None,
    ) -> None:
        self._name = name
        self._identity = identity
        self._load = cache(load)
        self._use_xla = use_xla
        self.program = cache(self._program)

    def __call__(self, inputs: Arrays, options: SearchOptions, seeds: np.ndarray) -> list[Found]:
        """On a CPU, small batches are searched abreast, and each stops as soon as its own texts have ended."""
        size = self.batch_size(options) if len(seeds) > 1 else 1
        inputs = inputs | {"seeds": seeds}
        rows = np.resize(np.arange(len(seeds)), (-(-len(seeds) // size), size))  # filled up with repeats
        batches = self.program(options).map([{name: array[each] for name, array in inputs.items()} for each in rows])
        return [found for batch in batches for found in map(possible, batch["tokens"], batch["scores"])][: len(seeds)]

    def batch_size(self, options: SearchOptions) -> int:
        """For more inputs than one."""
        return max((GPU_BEAMS if on_gpu() else CPU_BEAMS) // max(options.beams, 3), 1)

    def network(self, options: SearchOptions) -> Network:
        """From the model's inputs and `seeds` to `tokens` and `scores`."""
        from captionzoo.decoding.search import generate

        model, constants = self._load()
        return Network(lambda inputs: generate(model, inputs, options, inputs["seeds"])._asdict(), constants)

    def _program(self, options: SearchOptions) -> Program:
        identity = self._identity and [self._identity, asdict(options)]
        return Program(self._name, identity, partial(self.network, options), use_xla=self._use_xla)
