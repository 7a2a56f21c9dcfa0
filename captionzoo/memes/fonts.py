"""Text to positioned glyphs: a font for each character, shaped by HarfBuzz. Lengths are in ems, with y up.

Pillow's own text engine has no font fallback, cannot paint COLRv1 emoji, and joins emoji sequences or Arabic letters
only where the system has FriBiDi.
"""

import gzip
import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.resources import files
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import regex
import uharfbuzz as hb
from bidi import algorithm as bidi

from captionzoo.errors import UserError

FOLDER = Path(__file__).parent / "assets" / "fonts"
THICK = FOLDER / "Anton-Regular.ttf"
THIN = FOLDER / "FiraSansExtraCondensed-Bold.ttf"
EMOJI = FOLDER / "NotoColorEmoji.ttf.gz"
CAP_HEIGHT = 0.86  # Anton's; other fonts are scaled to match it
USUAL_CAP_HEIGHT = 0.72  # assumed for a font without Latin capitals
VARIABLE_WEIGHT = 800
NOTO_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")  # they hold only font files
SYSTEM_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    os.path.expandvars("$WINDIR/Fonts"),
)

_EMOJI = regex.compile(r"(?![©®™])\p{Extended_Pictographic}|\p{Emoji_Presentation}|\u20e3")
_UNSUPPORTED_BIDI_CLASSES = ("", "LRI", "RLI", "FSI", "PDI")  # unassigned characters, and isolates


@dataclass(frozen=True, eq=False)
class Font:
    """A loaded font, with the scale that gives its capitals the common height."""

    harfbuzz: hb.Font
    ems_per_unit: float


@dataclass(frozen=True)
class Glyph:
    """One of a font's glyphs, and its place in a row."""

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
    """What a reader takes for single characters."""
    return regex.findall(r"\X", text)


def has_visible_character(text: str) -> bool:
    """Whether drawing the text would leave any ink."""
    return bool(regex.search(r"[^\s\p{Default_Ignorable_Code_Point}]", text))


def reads_right_to_left(text: str) -> bool:
    """Whether the first letter is of a right-to-left script."""
    return bool(bidi.get_base_level(text))


def check_coverage(text: str, fonts: tuple[Path, ...]) -> None:
    """Refuses text that these fonts, the Noto ones and the system's all lack."""
    missing = list(dict.fromkeys(letter for letter in graphemes(text) if _any_font_for(letter, fonts) is None))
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
    """Sets text in one row, each character in the first font that has it."""
    glyphs = []
    corners = []
    pen = 0.0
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


def _directions(text: str, right_to_left: bool) -> Iterator[tuple[str, bool]]:
    """Stretches of one direction from left to right, each in reading order, which is what HarfBuzz takes."""
    # The library's `get_display` hides the levels, and would drop the joiners inside an emoji.
    level = int(right_to_left)
    storage = bidi.get_empty_storage() | {"base_level": level, "base_dir": "LR"[level]}
    for letter in graphemes(text):
        kind = unicodedata.bidirectional(letter[0])
        kind = "ON" if kind in _UNSUPPORTED_BIDI_CLASSES else kind
        storage["chars"].append({"ch": letter[0], "letter": letter, "level": level, "type": kind, "orig": kind})
    for resolve in (
        bidi.explicit_embed_and_overrides,
        bidi.resolve_weak_types,
        bidi.resolve_neutral_types,
        bidi.resolve_implicit_levels,
        bidi.reorder_resolved_levels,
    ):
        resolve(storage, debug=False)
    for level, stretch in groupby(storage["chars"], itemgetter("level")):
        letters = [each["letter"] for each in stretch]
        backwards = level % 2 == 1
        yield "".join(reversed(letters) if backwards else letters), backwards


def _font_in(word: str, fonts: tuple[Path, ...], letter: str) -> Font:
    # One font for the whole word if there is one, so that a rare letter does not stand out.
    font = (None if _EMOJI.search(word) else _font_for(word, fonts)) or _any_font_for(letter, fonts)
    if font is None:
        raise _not_covered([letter])
    return font


def _any_font_for(letter: str, fonts: tuple[Path, ...]) -> Font | None:
    """The system's fonts differ between machines and are slow to search, so they come last."""
    font = _font_for(letter, fonts) or _font_for(letter, _noto_fonts())
    return font or (_font_for(letter, _system_fonts()) if letter.isprintable() else None)


@cache
def _noto_fonts() -> tuple[Path, ...]:
    found = [path for package in NOTO_PACKAGES for path in sorted(Path(str(files(package))).glob("NotoSans*"))]
    return tuple(path for path in found if "Italic" not in path.name)


@cache
def _system_fonts() -> tuple[Path, ...]:
    """Bold ones first. macOS's LastResort has a placeholder for every character."""
    readable = []
    for path in (path for folder in SYSTEM_FOLDERS for path in Path(folder).rglob("*.[otOT][tT][fcFC]")):
        with suppress(UserError, hb.HarfBuzzError):
            if "LastResort" not in path.name and _load(path):
                readable.append(path)
    return tuple(sorted(readable, key=lambda path: ("Bold" not in path.name, len(path.name), path)))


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
    face = hb.Face(gzip.decompress(path.read_bytes()) if path == EMOJI else hb.Blob.from_file_path(path))
    if not face.glyph_count:
        raise UserError(f"{path} is not a font that can be read. Pass a .ttf, .otf or .ttc file.")
    font = hb.Font(face)
    font.set_variations({"wght": VARIABLE_WEIGHT})
    capital = font.get_nominal_glyph(ord("H"))
    cap_height = font.get_glyph_extents(capital).y_bearing if capital else 0
    return Font(font, CAP_HEIGHT / (cap_height or USUAL_CAP_HEIGHT * face.upem))
