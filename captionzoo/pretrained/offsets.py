"""Which learned bias T5 and MPNet give a key at each offset from its query."""

import numpy as np

BUCKETS = 32
MAX_DISTANCE = 128  # keys further away share one bucket


def one_way_buckets(distances: np.ndarray, count: int = BUCKETS) -> np.ndarray:
    """Half the buckets hold one distance each, and the rest grow logarithmically."""
    exact = count // 2
    far = exact + (exact * np.log2(np.maximum(distances, exact) / exact) / np.log2(MAX_DISTANCE / exact)).astype(int)
    return np.where(distances < exact, distances, np.minimum(far, count - 1))


def two_way_buckets(offsets: np.ndarray) -> np.ndarray:
    return one_way_buckets(np.abs(offsets), BUCKETS // 2) + BUCKETS // 2 * (offsets > 0)
