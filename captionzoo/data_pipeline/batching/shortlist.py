"""Sampled softmax: a training batch scores its own words and a sample of the others, not the whole vocabulary.

Each sampled word is weighted by how many it stands for, so the softmax's denominator is right on average.
"""

import numpy as np

from captionzoo.data_pipeline.vocabulary import UNKNOWN

SIZE_STEP = 1024  # sizes are multiples of this, so that few shapes are compiled
MIN_SAMPLED = 256


def shortlist_targets(targets: np.ndarray, vocabulary_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Returns the `shortlist`, its log-weights, and `targets` as places in it. Special tokens keep their ids."""
    needed = np.zeros(vocabulary_size, bool)
    needed[: UNKNOWN + 1] = needed[targets] = True
    own = np.flatnonzero(needed)
    others = np.flatnonzero(~needed)
    size = min(-(-(len(own) + MIN_SAMPLED) // SIZE_STEP) * SIZE_STEP, vocabulary_size)
    sampled = rng.choice(others, size - len(own), replace=False)
    log_weights = np.zeros(size, "float32")
    if len(sampled):
        log_weights[len(own) :] = np.log(len(others) / len(sampled))
    return {
        "shortlist": np.concatenate([own, sampled]).astype("int32"),
        "shortlist_log_weights": log_weights,
        "targets": np.searchsorted(own, targets).astype("int32"),
    }
