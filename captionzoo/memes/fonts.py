"""Text to positioned glyphs: a font for each character, shaped by HarfBuzz. Lengths are in ems, with y up.

Pillow's own text engine has no font fallback, cannot paint COLRv1 emoji, and joins emoji sequences or Arabic letters
only where the system has FriBiDi.
"""

import gzip
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path

import regex
import uharfbuzz as hb

from captionzoo.errors import UserError

FOLDER = Path(__file__).parent / "assets" / "fonts"
THICK = FOLDER / "Anton-Regular.ttf"
THIN = FOLDER / "FiraSansExtraCondensed-Bold.ttf"
EMOJI = FOLDER / "NotoColorEmoji.ttf.gz"
CAP_HEIGHT = 0.86  # Anton's; other fonts are scaled to match it

_EMOJI = regex.compile(r"(?![©®™])\p{Extended_Pictographic}|\p{Emoji_Presentation}|\u20e3")
_RIGHT = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}"
_LEFT = r"\p{Bidi_Class=L}"
_DIGIT = r"\p{Bidi_Class=EN}\p{Bidi_Class=AN}"
_STARTS_RIGHT_TO_LEFT = regex.compile(rf"[^{_LEFT}]*[{_RIGHT}]")
_RIGHT_TO_LEFT_PART = regex.compile(rf"((?=[{_RIGHT}])(?:[^{_LEFT}]*(?=[{_RIGHT}{_DIGIT}]))?\X)")
_NUMBER = rf"(?=[{_DIGIT}])\X(?:[.,:/]?(?=[{_DIGIT}])\X)*"
_LEFT_TO_RIGHT_PART = regex.compile(rf"((?=[{_LEFT}])(?:[^{_RIGHT}]*(?=[{_LEFT}{_DIGIT}]))?\X|{_NUMBER})")


@dataclass(frozen=True, eq=False)
class Font:
    harfbuzz: hb.Font
    ems_per_unit: float


@dataclass(frozen=True)
class Glyph:
    font: Font
    index: int
    x: float
    y: float


@dataclass(frozen=True)
class Row:
    """A row of glyphs, its advance, and the bounds of its ink."""

    glyphs: tuple[Glyph, ...]
    advance: float
    left: float
    bottom: float
    right: float
    top: float


def graphemes(text: str) -> list[str]:
    return regex.findall(r"\X", text)


def has_visible_character(text: str) -> bool:
    return bool(regex.search(r"[^\s\p{Default_Ignorable_Code_Point}]", text))


def reads_right_to_left(text: str) -> bool:
    return bool(_STARTS_RIGHT_TO_LEFT.match(text))


def check_coverage(text: str, fonts: tuple[Path, ...]) -> None:
    missing = list(dict.fromkeys(letter for letter in graphemes(text) if _font_for(letter, fonts) is None))
    if missing:
        raise _not_covered(missing)


def _not_covered(missing: list[str]) -> UserError:
    shown = " ".join(letter if letter.isprintable() else ascii(letter) for letter in missing[:12])
    first_name = unicodedata.name(missing[0][0], f"U+{ord(missing[0][0]):04X}")
    return UserError(
        f"No font covers these characters: {shown}{' …' * (len(missing) > 12)} (the first is {first_name}). "
        "Pass --font FILE with a TrueType or OpenType font for that script."
    )


@lru_cache(maxsize=4096)
def shape(text: str, fonts: tuple[Path, ...], right_to_left: bool = False) -> Row:
    glyphs, corners, pen = [], [], 0.0
    for font, run, backwards in _runs(text, fonts, right_to_left):
        unit = font.ems_per_unit
        shaped = _shape_run(run, font, backwards)
        for info, position in zip(shaped.glyph_infos, shaped.glyph_positions, strict=True):
            x, y = pen + position.x_offset * unit, position.y_offset * unit
            pen += position.x_advance * unit
            ink = font.harfbuzz.get_glyph_extents(info.codepoint)
            if ink and ink.width:
                glyphs.append(Glyph(font, info.codepoint, x, y))
                left, top = x + ink.x_bearing * unit, y + ink.y_bearing * unit
                corners += [(left, top), (left + ink.width * unit, top + ink.height * unit)]
    xs, ys = zip(*(corners or [(0.0, 0.0)]), strict=True)
    return Row(tuple(glyphs), pen, min(xs), min(ys), max(xs), max(ys))


def _runs(text: str, fonts: tuple[Path, ...], right_to_left: bool) -> Iterator[tuple[Font, str, bool]]:
    """Stretches of one font and one direction, from the left of the row to its right."""
    for part, backwards in _directions(text, right_to_left):
        runs = [
            (font, "".join(letters), backwards)
            for word in regex.split("( )", part)
            for font, letters in groupby(graphemes(word), partial(_font_in, word, fonts))
        ]
        yield from reversed(runs) if backwards else runs


def _directions(text: str, right_to_left: bool) -> list[tuple[str, bool]]:
    """Unicode's bidirectional order for plain text: words and numbers set in text of the other direction."""
    if right_to_left:
        return [(part, place % 2 == 0) for place, part in enumerate(_LEFT_TO_RIGHT_PART.split(text))][::-1]
    return [
        piece
        for place, part in enumerate(_RIGHT_TO_LEFT_PART.split(text))
        for piece in (_directions(part, True) if place % 2 else [(part, False)])
    ]


def _font_in(word: str, fonts: tuple[Path, ...], letter: str) -> Font:
    # One font for the whole word if there is one, so that a rare letter does not stand out.
    font = (None if _EMOJI.search(word) else _font_for(word, fonts)) or _font_for(letter, fonts)
    if font is None:
        raise _not_covered([letter])
    return font


@lru_cache(maxsize=4096)
def _font_for(text: str, fonts: tuple[Path, ...]) -> Font | None:
    for font in map(_load, (EMOJI, *fonts) if _EMOJI.search(text) else fonts):
        if all(info.codepoint for info in _shape_run(text, font, False).glyph_infos):
            return font
    return None


def _shape_run(text: str, font: Font, backwards: bool) -> hb.Buffer:
    buffer = hb.Buffer()
    buffer.add_codepoints([ord(character) for character in text])
    buffer.direction = "rtl" if backwards else "ltr"
    buffer.guess_segment_properties()
    hb.shape(font.harfbuzz, buffer)
    return buffer


@cache
def _load(path: Path) -> Font:
    if not path.is_file():
        raise UserError(f"There is no font file {path}.")
    face = hb.Face(gzip.decompress(path.read_bytes()) if path == EMOJI else path.read_bytes())
    if not face.glyph_count:
        raise UserError(f"{path} is not a font that can be read. Pass a .ttf, .otf or .ttc file.")
    font = hb.Font(face)
    capital = font.get_nominal_glyph(ord("H"))
    cap_height = font.get_glyph_extents(capital).y_bearing if capital else 0
    return Font(font, CAP_HEIGHT / cap_height if cap_height else 1 / face.upem)
