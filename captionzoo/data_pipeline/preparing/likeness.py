"""Finds copies of one picture, also when they were resized or compressed again."""

import numpy as np
from PIL import Image

SIDE = 12
THUMBNAIL_BYTES = SIDE * SIDE * 3
NEIGHBOURS = 6
MAX_DIFFERING_BITS = 12
MAX_CELL_DIFFERENCE = 32
MAX_RELATIVE_DIFFERENCE = 0.12
_CHUNK = 20_000


def thumbnail(pixels: np.ndarray) -> bytes:
    """What is compared of a picture."""
    return Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()


def group_copies(thumbnails: np.ndarray) -> np.ndarray:
    """Gives each picture the lowest index among its copies. thumbnails: uint8 [pictures, THUMBNAIL_BYTES]

    Copies have nearly the same perceptual hash, so they are neighbours when sorted by at least one rotation of it
    (Manku, Jain and Das Sarma 2007). Only neighbours are compared, which keeps the work close to linear.
    """
    count = len(thumbnails)
    hashes = np.concatenate([_hashes(thumbnails[start : start + _CHUNK]) for start in range(0, count, _CHUNK)])
    brightness = thumbnails.sum(axis=1, dtype=np.uint32)
    parents = list(range(count))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for _ in range(16):
        hashes = hashes << np.uint64(4) | hashes >> np.uint64(60)
        order = np.lexsort((brightness, hashes))
        for gap in range(1, NEIGHBOURS + 1):
            pairs = np.stack([order[:-gap], order[gap:]], axis=1)
            pairs = pairs[np.bitwise_count(hashes[pairs[:, 0]] ^ hashes[pairs[:, 1]]) <= MAX_DIFFERING_BITS]
            for start in range(0, len(pairs), _CHUNK):
                chunk = pairs[start : start + _CHUNK]
                for pair in chunk[_look_alike(thumbnails[chunk[:, 0]], thumbnails[chunk[:, 1]])].tolist():
                    low, high = sorted(map(root, pair))
                    parents[high] = low
    return np.array([root(index) for index in range(count)])


def _hashes(thumbnails: np.ndarray) -> np.ndarray:
    """The signs of the 64 lowest cosine frequencies of the brightness."""
    grey = thumbnails.reshape(-1, SIDE, SIDE, 3).sum(axis=3, dtype=np.float64)
    cosines = np.cos(np.pi * np.outer(np.arange(8), np.arange(SIDE) + 0.5) / SIDE)
    return np.packbits((cosines @ grey @ cosines.T).reshape(-1, 64) > 1e-6, axis=1).view("<u8")[:, 0]


def _look_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference counts against the pictures' own contrast, so two plain pictures must match exactly."""
    difference = first.astype(np.float32) - second
    contrast = np.sqrt(first.reshape(len(first), -1, 3).var(axis=1, dtype=np.float32).mean(axis=1))
    is_small = np.sqrt(np.square(difference).mean(axis=1)) <= MAX_RELATIVE_DIFFERENCE * contrast
    return is_small & (np.abs(difference).max(axis=1) <= MAX_CELL_DIFFERENCE)
