"""Where the model looked: how much less likely each word becomes when one part of the picture is greyed out.

Unlike attention weights, this means the same for every architecture and reaches through latents and backbones.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from captionzoo.captions.outputs import LOOKS_SUFFIXES, check_new_file
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.errors import UsageError
from captionzoo.evaluation.sheets import INK, TILE, contact_sheet
from captionzoo.inference.captioner import Candidate, Captioner
from captionzoo.inference.search import in_chunks
from captionzoo.storage import replacing

CELLS = 6  # along a side; each window hides 2 x 2 of them
FULL_LIGHT = 0.25  # smaller drops in log-probability are drawn dim, so that a word like "a" shows no spot
SHADE = 0.25


def word_maps(captioner: Captioner, picture: Any, candidate: Candidate) -> tuple[list[str], np.ndarray]:
    """The words, and [words, CELLS, CELLS]: the mean drop in log-probability over the windows that hide the cell."""
    if len(captioner.members) > 1:
        raise UsageError("Where the model looked is drawn for one run at a time.")
    square = captioner.load_picture(picture)
    windows = np.zeros(((CELLS - 1) ** 2, CELLS, CELLS), bool)
    for window, (row, column) in zip(windows, product(range(CELLS - 1), repeat=2), strict=True):
        window[row : row + 2, column : column + 2] = True
    cell_of = np.arange(len(square)) * CELLS // len(square)
    grey = square.mean(axis=(0, 1)).astype("uint8")
    variants = [square, *(np.where(window[np.ix_(cell_of, cell_of)][..., None], grey, square) for window in windows)]

    inputs = [captioner.model_inputs(chunk) for chunk in in_chunks(variants, captioner.chunk_size)]
    words, log_probs = captioner.word_log_probs(np.concatenate(inputs), candidate)
    return words, np.einsum("nw,nrc->wrc", log_probs[0] - log_probs[1:], windows) / windows.sum(axis=0)


def word_lights(captioner: Captioner, picture: Any, candidate: Candidate) -> list[tuple[str, np.ndarray]]:
    """Each word, with its light from 0 to 1 on the cells."""
    maps = zip(*word_maps(captioner, picture, candidate), strict=True)
    return [(word, (drops / max(drops.max(), FULL_LIGHT)).clip(0, 1)) for word, drops in maps]


def draw_looks(captioner: Captioner, picture: Any, candidate: Candidate, out: Path, overwrite: bool = False) -> None:
    """Writes a sheet with the photo once for each word."""
    check_new_file(out, LOOKS_SUFFIXES, overwrite)
    photo = load_square(picture, TILE)
    tiles = [(photo, candidate.text, INK)]
    for word, light in word_lights(captioner, picture, candidate):
        enlarged = Image.fromarray(light.astype("float32")).resize((TILE, TILE), Image.Resampling.BICUBIC)
        brightness = SHADE + (1 - SHADE) * np.asarray(enlarged).clip(0, 1)[..., None]
        tiles.append(((photo * brightness).astype("uint8"), word, INK))
    with replacing(out) as scratch:
        contact_sheet(tiles).save(scratch)
