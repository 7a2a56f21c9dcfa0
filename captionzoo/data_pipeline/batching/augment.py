"""Stateless augmentation: the result depends only on the picture and the generator handed in."""

import numpy as np
from PIL import Image

_LUMA = np.array([[0.299, 0.587, 0.114]] * 3)


def resize(picture: np.ndarray, size: int) -> np.ndarray:
    """To a square of that side."""
    return np.asarray(Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR))


def draw_variations(count: int, rng: np.random.Generator, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Crops [count, 4] as left, top, right and bottom in shares of the side, and colour matrices [count, 3, 4].

    Hue is left alone, because captions name colours.
    """
    draws = rng.random((count, 7))
    area = 0.5**strength + (1 - 0.5**strength) * draws[:, :1]
    stretch = np.exp((0.4 * draws[:, 1:2] - 0.2) * strength)
    sides = np.minimum(1, np.sqrt(area * np.hstack([stretch, 1 / stretch])))
    corner = (1 - sides) * draws[:, 2:4]
    crops = np.hstack([corner, np.minimum(1, corner + sides)])

    # Brightness, contrast and saturation are all linear, so one colour matrix applies them in a single pass.
    brightness, contrast, saturation = np.exp((0.4 * draws[:, 4:] - 0.2) * strength).T[..., None, None]
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    offset = np.broadcast_to(brightness * (1 - contrast) * 128, (count, 3, 1))
    return crops, np.concatenate([mixing, offset], axis=-1)


def vary(picture: np.ndarray, size: int, crop: np.ndarray, colours: np.ndarray, mirror: bool) -> np.ndarray:
    """Applies one of those variations to a square picture."""
    box = tuple(crop * picture.shape[0])
    cropped = Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR, box=box)
    if mirror:
        cropped = cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return np.asarray(cropped.convert("RGB", tuple(colours.ravel())))


def augment(picture: np.ndarray, size: int, rng: np.random.Generator, *, mirror: bool) -> np.ndarray:
    """Draws a variation and applies it."""
    [crop], [colours] = draw_variations(1, rng, strength=1.0)
    return vary(picture, size, crop, colours, mirror)
