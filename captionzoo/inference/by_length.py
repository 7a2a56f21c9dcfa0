"""Applies a network of token batches to any number of texts, those of like length together."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from captionzoo.data_pipeline.batching.sentence_batches import pad_tokens
from captionzoo.inference.search import in_chunks
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.progress import ProgressBar
from captionzoo.runtime.devices import on_gpu
from captionzoo.runtime.programs import Network, Program

CPU_BATCH, GPU_BATCH = 8, 128  # small batches stay in a CPU's cache
MIN_BATCHED = 200  # texts; fewer are not worth converting a second program for
BATCHES_AT_ONCE = 64


class ByLength:
    """The network takes `tokens` and `lengths`, and gives `outputs`. The rest is as for `Program`."""

    def __init__(self, name: str, identity: object, network: Callable[[], Network], max_tokens: int) -> None:
        self.program = Program(name, identity, network, free_axes={"tokens": [1]})
        self.max_tokens = max_tokens

    def __call__(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        """One output for each row of tokens."""
        return np.array(self.each(rows))

    def each(self, rows: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """As a list, for outputs whose shapes follow their rows'."""
        if len(rows) == 1:  # sorting and a progress bar would take longer than a small model
            return list(self.program(self._batch(list(rows)))["outputs"])
        size = GPU_BATCH if on_gpu() else CPU_BATCH if len(rows) >= MIN_BATCHED else 1
        order = np.argsort([-len(row) for row in rows], kind="stable")
        batches = (self._batch([rows[index] for index in np.resize(each, size)]) for each in in_chunks(order, size))
        outputs = []
        with ProgressBar(label="Reading texts", total=len(rows), unit="text") as progress:
            for several in in_chunks(batches, BATCHES_AT_ONCE):
                outputs += [output for each in self.program.map(several) for output in each["outputs"]]
                progress.update(size * len(several))
        return [outputs[index] for index in np.argsort(order)]

    def _batch(self, longest_first: list[Sequence[int]]) -> dict[str, np.ndarray]:
        length = len(longest_first[0])
        if self.program.uses_xla:  # which compiles each length
            length = min(max(2 ** (length - 1).bit_length(), 8), self.max_tokens)
        return pad_tokens(longest_first, length)


def sentence_vectors(encoder: TextEncoder, pooling: Literal["none", "mean", "frozen"]) -> ByLength:
    """The last layer's vectors, their mean, or what `frozen-encoder` learns from."""

    def network() -> Network:
        from captionzoo.zoo.classifier import mean_pool, real_tokens
        from captionzoo.zoo.frozen_encoder import FrozenEncoderConfig
        from captionzoo.zoo.text_encoder import encode

        config = FrozenEncoderConfig(max_tokens=encoder.max_tokens, **encoder.shape())
        pools: dict[str, Callable[[Any], Any]] = {
            "none": lambda batch: encode(config, batch)[-1],
            "mean": lambda batch: mean_pool(encode(config, batch)[-1], real_tokens(batch)),
            "frozen": config.vectors,
        }
        return Network(lambda batch: {"outputs": pools[pooling](batch)}, encoder.weights(config))

    identity = [pooling, encoder.files.revision, encoder.max_tokens]
    return ByLength(encoder.files.name, identity, network, encoder.max_tokens)
