"""Accuracy, macro F1 and the confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def classification_metrics(truths: np.ndarray, guesses: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Takes indices into `labels`. As in scikit-learn, a label that is neither true nor guessed has no F1."""
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (truths, guesses), 1)
    mentions = counts.sum(axis=0) + counts.sum(axis=1)
    f1 = {label: float(2 * counts[at, at] / mentions[at]) for at, label in enumerate(labels) if mentions[at]}
    return {
        "accuracy": float(np.trace(counts) / counts.sum()),
        "macro_f1": float(np.mean(list(f1.values()))),
        "f1": f1,
        # confusion[truth][guess]
        "confusion": {
            label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, counts.tolist(), strict=True)
        },
    }
