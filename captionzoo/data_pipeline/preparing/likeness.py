"""Finds copies of one picture, also when they were resized or compressed again."""

import hashlib
import itertools
from collections.abc import Iterable

import numpy as np
from PIL import Image

SIDE = 12
THUMBNAIL_BYTES = SIDE * SIDE * 3
NEIGHBOURS = 6
MAX_DIFFERING_BITS = 12
MAX_CELL_DIFFERENCE = 32
MAX_RELATIVE_DIFFERENCE = 0.12
PROJECTIONS = 32
SKETCH_WIDTH = PROJECTIONS + 1
_CHUNK = 1000


def thumbnail(pixels: np.ndarray, resampling: Image.Resampling = Image.Resampling.BOX) -> bytes:
    """What is compared of a picture."""
    return Image.fromarray(pixels).resize((SIDE, SIDE), resampling).tobytes()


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


def sketches(pictures: Iterable[np.ndarray]) -> np.ndarray:
    """float16 [pictures, SKETCH_WIDTH]: random projections of each thumbnail, and its contrast.

    They keep the distances between thumbnails, and are too few to show what a picture holds.
    """
    bits = np.unpackbits(
        np.frombuffer(hashlib.shake_128(b"sketch").digest(THUMBNAIL_BYTES * PROJECTIONS // 8), np.uint8)
    )
    signs = bits.reshape(THUMBNAIL_BYTES, PROJECTIONS).astype(np.float32) * 2 - 1
    # Unlike a box, this filter gives the same cells from squares of any size.
    thumbnails = (thumbnail(pixels, Image.Resampling.BILINEAR) for pixels in pictures)
    found = [np.empty((0, SKETCH_WIDTH), np.float16)]
    while chunk := b"".join(itertools.islice(thumbnails, _CHUNK)):
        cells = np.frombuffer(chunk, np.uint8).reshape(-1, THUMBNAIL_BYTES)
        projected = (cells - np.float32(128)) @ signs / np.sqrt(THUMBNAIL_BYTES * PROJECTIONS)
        found.append(np.column_stack([projected, _contrast(cells)]).astype(np.float16))
    return np.concatenate(found)


def has_copy_among(wanted: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each sketch of `wanted`, whether one of `others` is as near as a copy's would be."""
    points, contrast = wanted[:, :PROJECTIONS].astype(np.float32), wanted[:, PROJECTIONS].astype(np.float32)
    nearest = np.full(len(points), np.inf, np.float32)
    step = max(1, 2**24 // max(1, len(points)))
    for start in range(0, len(others), step):
        chunk = others[start : start + step, :PROJECTIONS].astype(np.float32)
        nearest = np.minimum(nearest, (np.square(chunk).sum(axis=1) - 2 * points @ chunk.T).min(axis=1))
    return nearest + np.square(points).sum(axis=1) <= np.square(np.maximum(MAX_RELATIVE_DIFFERENCE * contrast, 0.5))


def _contrast(thumbnails: np.ndarray) -> np.ndarray:
    return np.sqrt(thumbnails.reshape(len(thumbnails), -1, 3).var(axis=1, dtype=np.float32).mean(axis=1))


def _hashes(thumbnails: np.ndarray) -> np.ndarray:
    """The signs of the 64 lowest cosine frequencies of the brightness."""
    grey = thumbnails.reshape(-1, SIDE, SIDE, 3).sum(axis=3, dtype=np.float64)
    cosines = np.cos(np.pi * np.outer(np.arange(8), np.arange(SIDE) + 0.5) / SIDE)
    return np.packbits((cosines @ grey @ cosines.T).reshape(-1, 64) > 1e-6, axis=1).view("<u8")[:, 0]


def _look_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference counts against the pictures' own contrast, so two plain pictures must match exactly."""
    difference = first.astype(np.float32) - second
    is_small = np.sqrt(np.square(difference).mean(axis=1)) <= MAX_RELATIVE_DIFFERENCE * _contrast(first)
    return is_small & (np.abs(difference).max(axis=1) <= MAX_CELL_DIFFERENCE)
