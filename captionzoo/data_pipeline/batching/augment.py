"""Stateless augmentation: the result depends only on the picture and the generator handed in."""

import math

import numpy as np
from PIL import Image

_LUMA = np.array([[0.299, 0.587, 0.114]] * 3)


def resize(picture: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR))


def augment(
    picture: np.ndarray, size: int, rng: np.random.Generator, *, mirror: bool, strength: float = 1.0
) -> np.ndarray:
    """Crops, recolours and resizes a square picture. Hue is left alone, because captions name colours."""
    side = picture.shape[0]
    area = rng.uniform(0.5**strength, 1)
    stretch = math.exp(rng.uniform(-0.2, 0.2) * strength)
    width, height = (side * min(1, math.sqrt(area * ratio)) for ratio in (stretch, 1 / stretch))
    left, top = rng.uniform(0, side - width), rng.uniform(0, side - height)
    box = (left, top, min(side, left + width), min(side, top + height))
    cropped = Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR, box=box)
    if mirror:
        cropped = cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    # Brightness, contrast and saturation are all linear, so one colour matrix applies them in a single pass.
    brightness, contrast, saturation = np.exp(rng.uniform(-0.2, 0.2, 3) * strength)
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    offset = np.full((3, 1), brightness * (1 - contrast) * 128)
    return np.asarray(cropped.convert("RGB", tuple(np.hstack([mixing, offset]).ravel())))
