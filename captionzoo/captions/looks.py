"""Where the model looked: how much less likely each word becomes when one part of the picture is greyed out.

Unlike attention weights, this means the same for every architecture and reaches through latents and backbones.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from captionzoo.captions.captioner import Candidate, Captioner
from captionzoo.data_pipeline.packing import pack_texts
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.sheets import INK, TILE, contact_sheet

CELLS = 6  # along a side; each window hides 2 x 2 of them
FULL_LIGHT = 0.25  # smaller drops in log-probability are drawn dim, so that a word like "a" shows no spot
SHADE = 0.25


def word_maps(captioner: Captioner, picture: Any, candidate: Candidate) -> np.ndarray:
    """[words, CELLS, CELLS]: the mean drop in the word's log-probability over the windows that hide the cell."""
    square = captioner.load_picture(picture)
    windows = np.zeros(((CELLS - 1) ** 2, CELLS, CELLS), bool)
    for window, (row, column) in zip(windows, product(range(CELLS - 1), repeat=2), strict=True):
        window[row : row + 2, column : column + 2] = True
    cell_of = np.arange(len(square)) * CELLS // len(square)
    grey = square.mean(axis=(0, 1)).astype("uint8")
    variants = [square, *(np.where(window[np.ix_(cell_of, cell_of)][..., None], grey, square) for window in windows)]

    config, count = captioner.model.config, len(candidate.tokens)
    batch = pack_texts([[candidate.tokens]] * len(variants), count + 1, config.max_tokens)
    logits = captioner.model(batch | {"pictures": captioner.model_inputs(variants), "fourier": config.fourier()})
    log_probs = ops.convert_to_numpy(ops.log_softmax(logits))[:, range(count), candidate.tokens]
    return np.einsum("nw,nrc->wrc", log_probs[0] - log_probs[1:], windows) / windows.sum(axis=0)


def draw_looks(captioner: Captioner, picture: Any, candidate: Candidate, out: Path) -> None:
    if out.exists():
        raise UserError(f"{out} exists already. Name another file.")
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise UsageError(f"{out} must end in .png, .jpg or .webp.")
    photo, pieces = load_square(picture, TILE), captioner.preprocessing.vocabulary.pieces()
    tiles = [(photo, candidate.text, INK)]
    for token, drops in zip(candidate.tokens, word_maps(captioner, picture, candidate), strict=True):
        light = Image.fromarray((drops / max(drops.max(), FULL_LIGHT)).astype("float32"))
        smooth = np.asarray(light.resize((TILE, TILE), Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
        tiles.append(
            (
                (photo * (SHADE + (1 - SHADE) * smooth)).astype("uint8"),
                pieces[token].decode(errors="replace").strip(),
                INK,
            )
        )
    contact_sheet(tiles).save(out)
