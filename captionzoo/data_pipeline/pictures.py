"""The one picture loader: any common file in, upright sRGB pixels out."""

import functools
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.prepared import PREPARED_MARK
from captionzoo.errors import UserError

pillow_heif.register_heif_opener()

PictureSource = str | os.PathLike | Packed | bytes | Image.Image | np.ndarray

MAX_PIXELS = 120_000_000
MIN_SIDE = 4
# Named, so that Pillow never hands a file to an outside program, as it would PostScript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"}
)


class PictureError(UserError):
    """A picture that cannot be used."""


def load_image(source: PictureSource) -> np.ndarray:
    """Gives uint8 [height, width, 3]: upright, in sRGB, over white where transparent, an animation's first frame."""
    return np.array(_load(source))


def load_square(source: PictureSource, size: int) -> np.ndarray:
    """Gives uint8 [size, size, 3]: the whole picture, squashed.

    A JPEG is decoded at 1/8, 1/4 or 1/2 scale: the largest divisor with `min(height, width) // divisor >= 2 * size`.
    """
    return np.array(_load(source, least_side=2 * size).resize((size, size), Image.Resampling.BILINEAR))


def load_reduced(source: PictureSource, side: int) -> Image.Image:
    """The picture as `load_image` sees it, within `side` pixels a side. A large JPEG is never decoded at full size."""
    picture = _load(source, least_side=side)
    picture = picture.copy() if picture is source else picture
    picture.thumbnail((side, side))
    return picture


def is_picture_name(name: str) -> bool:
    """Whether the name ends as a picture's does."""
    return name[name.rfind(".") :].lower() in PICTURE_SUFFIXES


def visible_files(folder: Path) -> Iterator[Path]:
    """Walks in a fixed order, past hidden files, archive litter and prepared folders (which hold a contact sheet).

    A link to a folder is followed, unless that holds, or lies in, one that is walked anyway.
    """
    walked = [Path(os.path.realpath(folder))]

    def is_new(path: Path) -> bool:
        if not path.is_symlink():
            return True
        target = Path(os.path.realpath(path))
        if any(target.is_relative_to(each) or each.is_relative_to(target) for each in walked):
            return False
        walked.append(target)
        return True

    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        visible = (name for name in sorted(folders) if not name.startswith((".", "__MACOSX", "@eaDir")))
        folders[:] = [name for name in visible if not (here / name / PREPARED_MARK).exists() and is_new(here / name)]
        yield from (here / name for name in sorted(names) if not name.startswith((".", "~$")))


def find_pictures(folder: str | os.PathLike) -> list[Path]:
    """Every picture under the folder, by its name's ending."""
    return sorted(path for path in visible_files(Path(folder)) if is_picture_name(path.name))


def _load(source: PictureSource, least_side: int | None = None) -> Image.Image:
    name = str(source) if isinstance(source, str | os.PathLike | Packed) else "The picture"
    too_large = f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down."
    try:
        with ExitStack() as opened:
            if isinstance(source, Image.Image):
                picture = source
            elif isinstance(source, np.ndarray):
                picture = _from_array(source)
            else:
                stream = opened.enter_context(_open(source))
                if not stream.read(1):
                    raise PictureError(f"{name} is empty. Copy or download it again.")
                picture = Image.open(stream, formats=FORMATS)
            width, height = picture.size
            if width * height > MAX_PIXELS:
                raise PictureError(too_large)
            if min(width, height) < MIN_SIDE:
                raise PictureError(f"{name} is too small ({width}x{height}): a side needs {MIN_SIDE} pixels or more.")
            if least_side and picture is not source:
                picture.draft(None, (least_side, least_side))
            return _to_srgb(_upright(picture))
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(too_large) from error
    except UnidentifiedImageError as error:
        raise PictureError(f"{name} is not a picture in a known format ({', '.join(FORMATS)}).") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PictureError(f"{name} cannot be opened: {error.strerror}.") from error
    except Exception as error:  # each decoder fails in its own way on damaged bytes
        raise PictureError(f"{name} is truncated or damaged ({error}). Copy or download it again.") from error


def _open(source: str | os.PathLike | Packed | bytes) -> BinaryIO:
    if isinstance(source, Packed):
        source = source.read_bytes()
    return io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in {(), (1,), (3,), (4,)}:
        raise PictureError(
            f"A picture array must be uint8 [height, width, 3], not {pixels.dtype} {list(pixels.shape)}."
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _upright(picture: Image.Image) -> Image.Image:
    picture.load()
    try:
        is_turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
        return ImageOps.exif_transpose(picture) if is_turned else picture  # which would copy it anyway
    except Exception:  # damaged EXIF does not spoil the pixels
        return picture


def _to_srgb(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith(("I", "F")):
        picture = _to_eight_bits(picture)
    alpha = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    if picture.mode not in {"RGB", "CMYK", "L"}:
        picture = picture.convert("L" if picture.mode in {"1", "LA"} else "RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers also ignore a profile that is damaged or for another mode
            picture = ImageCms.applyTransform(picture, _srgb_transform(profile, picture.mode)) or picture
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    return Image.composite(picture, Image.new("RGB", picture.size, "white"), alpha) if alpha else picture


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(picture, np.float32))
    # 32-bit files do not state their range, so take the smallest usual one that holds the values.
    ranges = (65535,) if picture.mode.startswith("I;16") else (1, 255, 65535)
    white = next((top for top in ranges if values.max() <= top), values.max())
    return Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))


@functools.lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
