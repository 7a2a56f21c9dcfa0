"""Accuracy, macro F1 and the confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def classification_metrics(truths: np.ndarray, guesses: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Takes indices into `labels`. As in scikit-learn, a label that is neither true nor guessed has no F1."""
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (truths, guesses), 1)
    mentions = counts.sum(axis=0) + counts.sum(axis=1)
    f1 = {labels[index]: float(2 * counts[index, index] / mentions[index]) for index in np.flatnonzero(mentions)}
    return {
        "accuracy": float(np.trace(counts) / counts.sum()),
        "macro_f1": float(np.mean(list(f1.values()))),
        "f1": f1,
        # confusion[truth][guess]
        "confusion": {
            label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, counts.tolist(), strict=True)
        },
    }
