"""A grid of pictures with a few lines under each."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

TILE, GAP, LINE, LINE_CHARACTERS = 168, 14, 18, 24
INK, WRONG = "#111827", "#b91c1c"


def contact_sheet(tiles: Sequence[tuple[np.ndarray, str, str]], columns: int = 6) -> Image.Image:
    """Each tile is a picture, its label and the label's colour."""
    labels = [textwrap.wrap(label, LINE_CHARACTERS) for _, label, _ in tiles]
    height = TILE + LINE * max(map(len, labels)) + GAP
    columns = min(columns, len(tiles))
    sheet = Image.new("RGB", (columns * (TILE + GAP) + GAP, math.ceil(len(tiles) / columns) * height + GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, ((picture, _, colour), lines) in enumerate(zip(tiles, labels, strict=True)):
        left, top = GAP + index % columns * (TILE + GAP), GAP + index // columns * height
        sheet.paste(Image.fromarray(picture).resize((TILE, TILE), Image.Resampling.LANCZOS), (left, top))
        pen.multiline_text((left, top + TILE + 3), "\n".join(lines), fill=colour, font=font)
    return sheet
