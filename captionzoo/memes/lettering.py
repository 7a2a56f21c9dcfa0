"""Wraps a line into even rows at the largest size that fits a box, and paints it with an outline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import regex
import uharfbuzz as hb
from PIL import Image

from captionzoo.memes.fonts import CAP_HEIGHT, Row, graphemes, reads_right_to_left, shape

OUTLINE = 0.06  # ems, like every length here that is not named as pixels
ROW_PITCH = 1.06
# A word too wide for its box is shrunk, and broken only if it is this long or would get this small.
LONGEST_WHOLE_WORD = 24
SMALLEST_FOR_WHOLE_WORDS = 0.3  # of the largest size

# Rows may break after a space, and before Chinese and Japanese characters other than closing punctuation.
_BREAKS = regex.compile(r"(?<= )|(?<=[^\p{Ps}])(?=[\p{Han}\p{Hiragana}\p{Katakana}])(?!\p{Line_Break=CJ})")


@dataclass(frozen=True)
class Lettering:
    """Rows of glyphs at a size."""

    rows: list[Row]
    pixels_per_em: float

    @property
    def pitch(self) -> float:
        """From one baseline to the next: wider where accents, tails or emoji would touch."""
        return max([ROW_PITCH, *(lower.top - upper.bottom + OUTLINE for upper, lower in pairwise(self.rows))])

    @property
    def ascent(self) -> float:
        """From the top of the ink to the first baseline."""
        return max(self.rows[0].top, CAP_HEIGHT)

    @property
    def margin_pixels(self) -> int:
        """Room for the outline."""
        return math.ceil(OUTLINE * self.pixels_per_em) + 1

    @property
    def pixel_size(self) -> tuple[int, int]:
        """Width and height, with the margins."""
        width = max(row.right - row.left for row in self.rows)
        height = self.ascent + self.pitch * (len(self.rows) - 1) - min(self.rows[-1].bottom, 0)
        margins = 2 * self.margin_pixels
        return math.ceil(width * self.pixels_per_em) + margins, math.ceil(height * self.pixels_per_em) + margins


def fit(text: str, fonts: tuple[Path, ...], room: tuple[int, int], largest: float, smallest: float) -> Lettering | None:
    """The largest lettering that fits `room`, or None. Sizes are in pixels."""
    words = [word for word in _BREAKS.split(text) if word]
    right_to_left = reads_right_to_left(text)
    for size in np.geomspace(largest, smallest, 40):
        width = (room[0] - 4) / size - 2 * OUTLINE - 0.05  # ink can overhang its advance
        longest_whole = LONGEST_WHOLE_WORD if size > max(SMALLEST_FOR_WHOLE_WORDS * largest, 1.1 * smallest) else 0
        pieces = list(_break_wide_words(words, fonts, width, longest_whole))
        if max(shape(piece.rstrip(), fonts).advance for piece in pieces) > width:
            continue
        row_count = len(_wrap(pieces, fonts, width))
        if (row_count - 1) * ROW_PITCH + CAP_HEIGHT > room[1] / size:
            continue
        lettering = Lettering([shape(row, fonts, right_to_left) for row in _wrap_evenly(pieces, fonts, width)], size)
        if lettering.pixel_size[0] <= room[0] and lettering.pixel_size[1] <= room[1]:
            return lettering
    return None


def paint(lettering: Lettering, colour: tuple[int, ...], outline: tuple[int, ...], alignment: float) -> Image.Image:
    """`alignment` runs from 0 (left) to 1 (right). Colours are RGB."""
    letters = Image.new("RGBA", lettering.pixel_size)
    size = lettering.pixels_per_em
    margin = lettering.margin_pixels
    painter = hb.RasterPaint()
    painter.foreground = hb.Color(*colour, 255)
    for number, row in enumerate(lettering.rows):
        spare = letters.width - 2 * margin - (row.right - row.left) * size
        start = margin + alignment * spare - row.left * size
        baseline = margin + (lettering.ascent + number * lettering.pitch) * size
        for glyph in row.glyphs:
            scale = glyph.font.ems_per_unit * size
            painter.transform = (scale, 0, 0, -scale, start + glyph.x * size, baseline - glyph.y * size)
            painter.set_glyph_extents(glyph.font.harfbuzz.get_glyph_extents(glyph.index))
            painter.paint_glyph(glyph.font.harfbuzz, glyph.index)
            raster = painter.render()
            area = raster.extents
            tile = Image.frombytes("RGBA", (area.width, area.height), raster.buffer, "raw", "BGRa", area.stride)
            letters.alpha_composite(tile, (area.x_origin, area.y_origin))
    outlined = Image.new("RGBA", letters.size, outline)
    outlined.putalpha(_spread(letters.getchannel("A"), OUTLINE * size))
    return Image.alpha_composite(outlined, letters)


def _break_wide_words(words: list[str], fonts: tuple[Path, ...], width: float, longest_whole: int) -> Iterator[str]:
    for word in words:
        must_break = len(word) > longest_whole and shape(word.rstrip(), fonts).advance > width
        yield from graphemes(word) if must_break else [word]


def _wrap(pieces: list[str], fonts: tuple[Path, ...], width: float) -> list[str]:
    rows = [""]
    used = 0.0
    for piece in pieces:
        if used and piece != " " and used + shape(piece.rstrip(), fonts).advance > width:
            rows.append("")
            used = 0.0
        rows[-1] += piece
        used += shape(piece, fonts).advance
    return [row.strip() for row in rows]


def _wrap_evenly(pieces: list[str], fonts: tuple[Path, ...], width: float) -> list[str]:
    """Wraps at the narrowest width that needs no more rows."""
    row_count = len(_wrap(pieces, fonts, width))
    too_narrow = 0.0
    while width - too_narrow > 0.1:
        middle = (too_narrow + width) / 2
        if len(_wrap(pieces, fonts, middle)) > row_count:
            too_narrow = middle
        else:
            width = middle
    return _wrap(pieces, fonts, width)


def _spread(mask: Image.Image, radius: float) -> Image.Image:
    """Dilates by a disc with a soft rim. Pillow's MaxFilter is square, and would give letters corners."""
    reach = math.ceil(radius)
    padded = np.pad(np.asarray(mask), reach)
    spread = np.zeros((mask.height, mask.width), np.uint8)
    for down, across in np.ndindex(2 * reach + 1, 2 * reach + 1):
        strength = radius + 1 - math.hypot(down - reach, across - reach)
        if strength > 0:
            shifted = padded[down : down + mask.height, across : across + mask.width]
            np.maximum(spread, shifted if strength >= 1 else np.minimum(shifted, int(255 * strength)), out=spread)
    return Image.fromarray(spread)
