"""Position features for a grid of picture cells."""

from functools import cache

import numpy as np

BANDS = 8


@cache
def fourier_features(side: int, *, pooled_token: bool = False) -> np.ndarray:
    """[cells, 2 + 4 * BANDS], row by row: y and x in -1..1, and their sines and cosines up to the Nyquist frequency.

    A pooled token has no place, so it comes first, as a row of zeros.
    """
    centres = (np.arange(side) + 0.5) * 2 / side - 1
    places = np.stack(np.meshgrid(centres, centres, indexing="ij"), axis=-1).reshape(-1, 2)
    angles = (np.pi * places[:, :, None] * np.linspace(0.5, side / 2, BANDS)).reshape(len(places), -1)
    features = np.hstack([places, np.sin(angles), np.cos(angles)])
    return np.pad(features, ((int(pooled_token), 0), (0, 0))).astype("float32")
