"""What passes from our side to a peer as files, so that TensorFlow stays out of the peer's process.

A folder holds a run, with the model's settings and weights, and samples of its training batches.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Batch = dict[str, np.ndarray]

LEARNING_RATE = 1e-4  # low, so that a few batches are not learned by heart


@dataclass(frozen=True)
class Sample:
    steps: list[list[Batch]]
    logits: np.ndarray  # ours for the first batch, in float32

    @classmethod
    def load(cls, folder: Path, name: str) -> "Sample":
        return pickle.loads((folder / f"{name}.pickle").read_bytes())

    def save(self, folder: Path, name: str) -> None:
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(self))

    @property
    def examples(self) -> int:
        """Real captions or sentences, in all steps."""
        return sum(int(_first_of_text(batch).sum()) for step in self.steps for batch in step)

    def disagreement(self, logits: np.ndarray) -> float:
        batch = self.steps[0][0]
        real = batch["targets" if "targets" in batch else "row_weights"] > 0
        return disagreement(self.logits[real], logits[real])


def disagreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The error, as a share of how much our rows differ from each other: 0 for one model, and 1 or more for two."""
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(ours - ours.mean(axis=0)))


def _first_of_text(batch: Batch) -> np.ndarray:
    return (batch["positions"] == 0) & (batch["targets"] > 0) if "targets" in batch else batch["row_weights"] > 0
