"""Draws a caption on a template, lays memes out on a sheet, and saves them."""

import bisect
import io
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from PIL import ExifTags, Image, ImageColor, ImageOps, ImageSequence

from captionzoo.data_pipeline.pictures import FORMATS, load_image
from captionzoo.errors import UsageError, UserError
from captionzoo.memes import fonts, lettering
from captionzoo.memes.forms import BREAK, CHOICE, recognise_form, split_caption, top_and_bottom
from captionzoo.memes.templates import ALIGNMENTS, STYLES, Box, Template
from captionzoo.storage import replacing

MAX_CAPTION_CHARACTERS = 2000
MAX_FRAMES = 300
MAX_ANIMATION_PIXELS = 700_000_000  # of all frames together
STILL_SIDES = (800, 1600)  # a picture's longer side is brought into this range
ANIMATION_SIDES = (480, 540)
TIMED_TEXT_MILLISECONDS = 5000
SHEET_CELL = 480
SHEET_GAP = 12
SAVE_OPTIONS: dict[str, dict[str, int]] = {
    ".png": {"compress_level": 3},
    ".jpg": {"quality": 92, "subsampling": 0},
    ".jpeg": {"quality": 92, "subsampling": 0},
    ".webp": {"quality": 88, "method": 2},
    ".gif": {},
}
_THICK_FONT_NAMES = ("thick", "impact", "titilliumweb")

FontFiles = str | Path | Sequence[str | Path] | None


class IllegibleError(UserError):
    """A line that is too long for its box."""


@dataclass(frozen=True)
class Meme:
    """A drawn meme, still or moving."""

    frames: list[Image.Image]
    milliseconds: list[int]  # of each frame
    caption: str  # as drawn: with its break, and with "…" where it was shortened
    lines: tuple[str, ...] = ()  # the same, as a text for each box


def font_paths(font: FontFiles) -> tuple[Path, ...]:
    """None, one or several font files, as paths."""
    return tuple(map(Path, [font] if isinstance(font, str | Path) else font or ()))


def render(
    template: Template,
    caption: str | Sequence[str],
    *,
    animated: bool = False,
    font: FontFiles = None,
    shorten: bool = False,
    keep_case: bool = False,
) -> Meme:
    """Draws a caption, or a text for each box. An illegibly long line is refused, or with `shorten`, cut at a word."""
    lines = _lines_for(template, caption)
    frames, milliseconds = _read_animation(template.animation) if animated else ([], [])
    frames = frames or [_resized(Image.fromarray(load_image(template.picture)), STILL_SIDES)]
    spans = list(pairwise(index / len(frames) for index in range(len(frames) + 1)))
    if len(frames) == 1:
        moments = {moment for box in template.boxes for moment in (box.start, box.stop) if animated and 0 < moment < 1}
        spans = list(pairwise(sorted({0.0, 1.0, *moments})))
        frames = [frames[0].copy() for _ in spans]
        milliseconds = [round((end - begin) * TIMED_TEXT_MILLISECONDS) for begin, end in spans]

    for number, (box, line) in enumerate(zip(template.boxes, lines, strict=False)):
        if not line:
            continue
        styled = replace(box, style="none") if keep_case else box
        lines[number], letters = _fit_line(line, styled, frames[0].size, font_paths(font), shorten)
        layer, corner = _place(_paint(letters, box), box, frames[0].size)
        for frame, (begin, end) in zip(frames, spans, strict=True):
            if (box.start < end and begin < box.stop) or not box.stop:  # to memegen, a stop of 0 means always
                frame.paste(layer, corner, layer)
    # A lone line keeps its break if it would otherwise be drawn elsewhere the next time.
    needs_break = lines != top_and_bottom("".join(lines)) or all(lines)
    return Meme(frames, milliseconds, BREAK.join(lines).strip() if needs_break else "".join(lines), tuple(lines))


def sheet(memes: Sequence[Meme]) -> Meme:
    """The first frames of one or more memes in a grid, in reading order. Its caption has a line for each."""
    columns = len(memes) if len(memes) <= 3 else math.ceil(math.sqrt(len(memes)))
    step = SHEET_CELL + SHEET_GAP
    page = Image.new("RGB", (columns * step + SHEET_GAP, math.ceil(len(memes) / columns) * step + SHEET_GAP), "#202124")
    for place, meme in enumerate(memes):
        cell = ImageOps.pad(meme.frames[0], (SHEET_CELL, SHEET_CELL), Image.Resampling.LANCZOS, "#202124")
        page.paste(cell, (SHEET_GAP + place % columns * step, SHEET_GAP + place // columns * step))
    return Meme([page], [TIMED_TEXT_MILLISECONDS], "\n".join(meme.caption for meme in memes))


def can_animate(path: Path) -> bool:
    """Whether a file of this name can hold an animation."""
    return path.suffix.lower() in (".gif", ".webp")


def check_destination(path: Path, overwrite: bool = False) -> None:
    """Lets a caller refuse a bad file name before any slow work."""
    if path.suffix.lower() not in SAVE_OPTIONS:
        raise UsageError(f"Cannot tell a picture format from {path}. End it with one of {', '.join(SAVE_OPTIONS)}.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists. Choose another name, or pass --overwrite.")


def encode(meme: Meme, suffix: str, comment: str = "") -> bytes:
    """The contents of a picture file with this suffix, such as ".png"."""
    first, *rest = meme.frames
    motion = {"save_all": True, "append_images": rest, "duration": meme.milliseconds, "loop": 0} if rest else {}
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = comment
    metadata = {} if not comment else {"comment": comment} if suffix == ".gif" else {"exif": exif}
    file = io.BytesIO()
    first.save(file, Image.registered_extensions()[suffix], **SAVE_OPTIONS[suffix], **motion, **metadata)
    return file.getvalue()


def read_comment(path: Path) -> str:
    """The comment that a picture was saved with; empty if it has none or cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            if picture.format == "GIF":
                return picture.info.get("comment", b"").decode(errors="replace")
            return str(picture.getexif().get(ExifTags.Base.ImageDescription, ""))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return ""


def save(meme: Meme, path: Path, overwrite: bool = False, comment: str = "") -> None:
    """Writes a meme in the format that the file's name says."""
    check_destination(path, overwrite)
    if len(meme.frames) > 1 and not can_animate(path):
        raise UsageError(f"{path} cannot hold an animation. End it with .gif or .webp.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(encode(meme, path.suffix.lower(), comment))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def _lines_for(template: Template, caption: str | Sequence[str]) -> list[str]:
    """A text for each of the template's boxes."""
    if (length := sum(map(len, caption))) > MAX_CAPTION_CHARACTERS:
        raise UserError(f"The caption has {length:,} characters. Shorten it to {MAX_CAPTION_CHARACTERS:,}.")
    lines = split_caption(caption) if isinstance(caption, str) else [" ".join(line.split()) for line in caption]
    if not fonts.has_visible_character("".join(lines)):
        raise UserError("The caption is empty. Give some text to draw.")
    if isinstance(caption, str):
        lines = _spread_over_boxes(template, lines)
    boxes = len(template.boxes)
    if any(lines[boxes:]):
        raise UserError(
            f'The caption has {len(lines)} lines, and template "{template.id}" has room for {boxes}. '
            "Join two lines, or use a template with more boxes."
        )
    return [unicodedata.normalize("NFC", line) for line in [*lines, *[""] * boxes][:boxes]]


def _spread_over_boxes(template: Template, lines: list[str]) -> list[str]:
    if len(lines) == 1 and template.fits(CHOICE):
        raise UserError(f'Template "{template.id}" has two panels. Write the caption as "rejected{BREAK}preferred".')
    if len(lines) == 1 and len(template.boxes) > 1:
        return top_and_bottom(lines[0])
    if len(template.boxes) == 1:
        text = " ".join(filter(None, lines))
        # A template tied to a catchphrase, with one box, has the catchphrase in its picture.
        if recognise_form(text) in (template.forms or ()) and not recognise_form(BREAK.join(template.example)):
            return [" ".join(line for line in top_and_bottom(text) if line and not recognise_form(line)) or text]
        return [text]
    return lines


def _read_animation(file: Path | bytes) -> tuple[list[Image.Image], list[int]]:
    """Frames and their durations; none for a still."""
    load_image(file)  # refuses a picture that is damaged or has too many pixels
    name = "The picture" if isinstance(file, bytes) else file
    frames = []
    milliseconds = []
    try:
        with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as source:
            # Camera JPEGs, HEIC and TIFF hold extra pictures too, which are no animation.
            frame_count = getattr(source, "n_frames", 1) if source.format in ("GIF", "WEBP", "PNG") else 1
            most = min(MAX_FRAMES, MAX_ANIMATION_PIXELS // math.prod(source.size))
            if frame_count > most:
                raise UserError(f"{name} has {frame_count:,} frames. Trim it to {most}, or ask for a .png.")
            for frame in ImageSequence.Iterator(source) if frame_count > 1 else ():
                flat = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
                frames.append(_resized(flat.convert("RGB"), ANIMATION_SIDES))
                milliseconds.append(round(frame.info.get("duration") or 100))
    except (OSError, EOFError, IndexError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{name} is a damaged animation ({error}). Save it again.") from error
    return frames, milliseconds


def _resized(picture: Image.Image, sides: tuple[int, int]) -> Image.Image:
    scale = min(max(*picture.size, sides[0]), sides[1]) / max(picture.size)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.LANCZOS)


def _box_pixels(box: Box, picture: tuple[int, int]) -> tuple[float, float, float, float]:
    """The box's width and height, then those of its bounds once turned; shrunk if those exceed the picture."""
    width, height = box.scale_x * picture[0], box.scale_y * picture[1]
    cosine, sine = abs(math.cos(math.radians(box.angle))), abs(math.sin(math.radians(box.angle)))
    turned_width, turned_height = width * cosine + height * sine, width * sine + height * cosine
    excess = max(1, turned_width / picture[0], turned_height / picture[1])
    return width / excess, height / excess, turned_width / excess, turned_height / excess


def _padding(box: Box, picture: tuple[int, int]) -> float:
    return min(0.02 * min(picture), 0.06 * min(_box_pixels(box, picture)))


def _fit_line(
    line: str, box: Box, picture: tuple[int, int], own_fonts: tuple[Path, ...], shorten: bool
) -> tuple[str, lettering.Lettering]:
    bundled = (fonts.THICK, fonts.THIN) if box.font in _THICK_FONT_NAMES else (fonts.THIN, fonts.THICK)
    stack = (*own_fonts, *bundled)
    fonts.check_coverage(STYLES[box.style](line), stack)
    width, height, _, _ = _box_pixels(box, picture)
    padding = _padding(box, picture)
    room = int(width - 4 * padding), int(height - 2 * padding)
    side = math.sqrt(math.prod(picture))
    smallest = min(max(side / 40, 9), 24)

    def fitted(text: str, smallest: float) -> lettering.Lettering | None:
        return lettering.fit(STYLES[box.style](text), stack, room, max(side / 9, smallest), smallest)

    if letters := fitted(line, smallest):
        return line, letters
    if shorten:
        pieces, joint = (line.split(" "), " ") if " " in line else (fonts.graphemes(line), "")
        cuts = [joint.join(pieces[:count]) + "…" for count in range(1, len(pieces))]
        # Once text must be cut anyway, it may as well be easy to read.
        kept = bisect.bisect(cuts, False, key=lambda cut: fitted(cut, 1.5 * smallest) is None)
        if kept and (letters := fitted(cuts[kept - 1], smallest)):
            return cuts[kept - 1], letters
    raise IllegibleError(
        f'The line "{line[:30]}{"…" * (len(line) > 30)}" ({len(line):,} characters) is too long to be legible in its '
        f"box of {width:.0f} by {height:.0f} pixels. Shorten it, or use another template."
    )


def _paint(letters: lettering.Lettering, box: Box) -> Image.Image:
    red, green, blue, *opacity = ImageColor.getrgb(box.color)
    is_dark = 0.3 * red + 0.59 * green + 0.11 * blue < 70
    layer = lettering.paint(
        letters, (red, green, blue), (255, 255, 255) if is_dark else (0, 0, 0), ALIGNMENTS[box.align]
    )
    if opacity:
        layer.putalpha(layer.getchannel("A").point(lambda alpha: alpha * opacity[0] // 255))
    return layer


def _place(text: Image.Image, box: Box, picture: tuple[int, int]) -> tuple[Image.Image, tuple[int, int]]:
    """The text, turned, and its corner in the picture. Text in a box that overhangs is moved inside."""
    width, _, turned_width, turned_height = _box_pixels(box, picture)
    off_centre = (ALIGNMENTS[box.align] - 0.5) * (width - 4 * _padding(box, picture) - text.width)
    layer = text.rotate(box.angle, Image.Resampling.BICUBIC, expand=True)
    left = box.anchor_x * picture[0] + (turned_width - layer.width) / 2 + off_centre * math.cos(math.radians(box.angle))
    top = (
        box.anchor_y * picture[1] + (turned_height - layer.height) / 2 - off_centre * math.sin(math.radians(box.angle))
    )
    return layer, (
        round(max(0, min(left, picture[0] - layer.width))),
        round(max(0, min(top, picture[1] - layer.height))),
    )
