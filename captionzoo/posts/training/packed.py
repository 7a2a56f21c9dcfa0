"""A writer's batches. Several pairs share a row, so that one shape is compiled and little of it is padding."""

from collections.abc import Sequence

import numpy as np

from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, pack_texts
from captionzoo.data_pipeline.vocabulary import PAD

PAIRS_A_ROW = 4
OPEN_ROWS = 64  # that a pair may still join
LENGTH_STEP = 8

Pair = tuple[list[int], list[int]]  # a prompt's tokens, and its text's


def pack_prompts(rows: Sequence[Sequence[list[int]]], length: int) -> dict[str, np.ndarray]:
    """Each row's prompts end to end, with positions that start again for each."""
    tokens, positions = np.full((2, len(rows), length), PAD, "int32")
    for row, prompts in enumerate(rows):
        start = 0
        for prompt in prompts:
            tokens[row, start : start + len(prompt)] = prompt
            positions[row, start : start + len(prompt)] = range(len(prompt))
            start += len(prompt)
    return {"prompt": tokens, "prompt_positions": positions}


class PackedPairs:
    """Batches of prompts and posts, several to a row."""

    def __init__(self, pairs: Sequence[Pair], batch_size: int, seed: int) -> None:
        sizes = np.array([(len(prompt), len(text) + 1) for prompt, text in pairs])
        wanted = np.maximum(sizes.max(axis=0), min(PAIRS_A_ROW, len(pairs)) * sizes.mean(axis=0))
        self.lengths = (np.ceil(wanted / LENGTH_STEP) * LENGTH_STEP).astype(int)
        self.rows: list[list[Pair]] = []
        room: dict[int, np.ndarray] = {}
        for index in np.random.default_rng(seed).permutation(len(pairs)):
            fitting = [row for row, left in room.items() if (left >= sizes[index]).all()]
            if not fitting:
                if len(room) == OPEN_ROWS:
                    del room[min(room, key=lambda row: room[row].min())]
                fitting = [len(self.rows)]
                room[len(self.rows)] = self.lengths
                self.rows.append([])
            row = min(fitting, key=lambda row: room[row].sum())
            room[row] = room[row] - sizes[index]
            self.rows[row].append(pairs[index])
        self.plan = BatchPlan(np.ones(len(self.rows), int), batch_size, 1, seed)

    @property
    def batches_per_epoch(self) -> int:
        """Enough to hold every row once."""
        return self.plan.batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        """Depends only on the pairs, the seed and the index."""
        rows = [[] if row == NO_ROW else self.rows[row] for row in self.plan.at(index)[0]]
        prompts, texts = ([[pair[side] for pair in row] for row in rows] for side in range(2))
        return pack_prompts(prompts, self.lengths[0]) | pack_texts(texts, self.lengths[1], self.lengths[1])
