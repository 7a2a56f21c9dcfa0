"""Draws scenes of shapes, each with the one caption that is right for it."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from captionzoo.storage import replacing

COLOURS = {"red": "#dc2626", "green": "#16a34a", "blue": "#2563eb", "yellow": "#eab308", "purple": "#9333ea"}
SHAPES = ("circle", "square", "triangle", "cross")
SIZE = 96
SUPERSAMPLING = 2  # Pillow draws hard edges, so draw large and shrink

# Where the shapes stand, as shares of the side, for the words that go between them.
LAYOUTS = {
    "": [(0.5, 0.5)],
    " above ": [(0.5, 0.26), (0.5, 0.74)],
    " to the left of ": [(0.26, 0.5), (0.74, 0.5)],
}


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, str]:
    side = SIZE * SUPERSAMPLING
    canvas = Image.new("RGB", (side, side), tuple(rng.integers(215, 256, 3).tolist()))
    relation = rng.choice(list(LAYOUTS), p=[0.1, 0.45, 0.45])
    names = []
    for place in LAYOUTS[relation]:
        colour, shape = rng.choice(list(COLOURS)), rng.choice(SHAPES)
        x, y = (np.array(place) + rng.uniform(-0.05, 0.05, 2)) * side
        _draw_shape(ImageDraw.Draw(canvas), shape, COLOURS[colour], x, y, rng.uniform(0.13, 0.19) * side)
        names.append(f"a {colour} {shape}")
    return canvas.reduce(SUPERSAMPLING), f"{relation.join(names).capitalize()}."


def _draw_shape(pen: ImageDraw.ImageDraw, shape: str, colour: str, x: float, y: float, radius: float) -> None:
    if shape == "circle":
        pen.circle((x, y), radius, fill=colour)
    elif shape == "cross":
        for wide, high in ((radius, radius / 3), (radius / 3, radius)):
            pen.rectangle((x - wide, y - high, x + wide, y + high), fill=colour)
    else:
        pen.regular_polygon((x, y, radius * 1.15), 4 if shape == "square" else 3, fill=colour)


def write_scenes(folder: Path, counts: dict[str, int], seed: int = 0) -> None:
    """Writes the pictures and captions.csv, with so many scenes for each split."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    rows = [("image", "caption", "split")]
    for split, count in counts.items():
        for number in range(count):
            picture, caption = draw_scene(rng)
            picture.save(folder / f"{split}-{number:04}.png", compress_level=1)
            rows.append((f"{split}-{number:04}.png", caption, split))
    with replacing(folder / "captions.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows(rows)
