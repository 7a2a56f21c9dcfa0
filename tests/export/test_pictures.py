import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from captionzoo.data_pipeline.batching.augment import resize
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.exports.in_graph import pictures

SIZE = 24
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]


def noise(width=61, height=43, mode="RGB"):
    coarse = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 11, 4), "uint8"))
    return Image.merge("RGBA", [band.resize((width, height)) for band in coarse.split()]).convert(mode)


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def exif(orientation, order):
    entries = struct.pack(f"{order}HHIHH", 0x0100, 3, 1, 61, 0) + struct.pack(
        f"{order}HHIHH", 0x0112, 3, 1, orientation, 0
    )
    return b"Exif\0\0" + {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


def wide_profile(curve=None):
    """Pillow's sRGB profile, with Display P3's primaries and perhaps another curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for colour, primary in zip((b"r", b"g", b"b"), DISPLAY_P3, strict=True):
        [start] = struct.unpack_from(">I", profile, profile.index(colour + b"XYZ", 128) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 2**16) for value in primary))
        if curve:
            struct.pack_into(">II", profile, profile.index(colour + b"TRC") + 4, len(profile), 12 + 2 * len(curve))
    if curve:
        profile += b"curv" + struct.pack(f">II{len(curve)}H", 0, len(curve), *curve)
    return struct.pack(">I", len(profile)) + profile[4:]


@pytest.fixture(scope="module")
def load():
    function = tf.function(lambda data: pictures.load_square(data, SIZE), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec((), tf.string))
    return lambda data: traced(tf.constant(data))


def difference(load, data):
    return np.abs(load(data).numpy().astype(int) - load_square(data, SIZE)).max()


MOVING = {"save_all": True, "append_images": [Image.new("RGB", (61, 43), "red")]}
FILES = {
    "progressive": lambda: saved(noise(), "JPEG", progressive=True),
    "grey JPEG": lambda: saved(noise(mode="L"), "JPEG"),
    "JPEG with filler": lambda: saved(noise(), "JPEG", exif=exif(6, ">")).replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1),
    "turned by XMP": lambda: saved(noise(), "JPEG", xmp=b'<x tiff:Orientation="6"/>'),
    "damaged EXIF": lambda: saved(noise(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\xff"),
    "damaged profile": lambda: saved(noise(), "JPEG", icc_profile=b"nonsense"),
    **{f"{mode} PNG": lambda mode=mode: saved(noise().convert(mode), "PNG") for mode in ("RGB", "P", "L", "1")},
    **{f"{mode} PNG": lambda mode=mode: saved(noise(mode=mode), "PNG") for mode in ("RGBA", "LA")},
    "transparent palette": lambda: saved(noise(mode="RGBA").quantize(), "PNG"),
    "16-bit": lambda: saved(Image.fromarray(np.asarray(noise(mode="L"), "uint16") * 251), "PNG"),
    "several strips": lambda: saved(noise(1100, 1000), "PNG", compress_level=0),
    "tall": lambda: saved(noise(40, 57), "PNG"),
    "nearly tall": lambda: saved(noise(40, 56), "PNG"),
    "smaller than the square": lambda: saved(noise(5, 17), "PNG"),
    "WebP": lambda: saved(noise(), "WEBP"),
    "lossless WebP": lambda: saved(noise(mode="RGBA"), "WEBP", lossless=True),
    "transparent WebP": lambda: saved(noise(mode="RGBA"), "WEBP"),
    "animated WebP": lambda: saved(noise(mode="RGBA"), "WEBP", **MOVING),
    "animated GIF": lambda: saved(noise(), "GIF", loop=0, comment="a" * 300, **MOVING),
    "transparent GIF": lambda: saved(noise().quantize(8), "GIF", transparency=3),
    "GIF with its own palette": lambda: saved(noise().quantize(8), "GIF", transparency=3, include_color_table=True),
    "BMP": lambda: saved(noise(), "BMP"),
}


@pytest.mark.parametrize("kind", FILES)
def test_pixels_equal_the_data_pipelines(load, kind):
    assert difference(load, FILES[kind]()) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("order", "<>")
def test_every_orientation_is_turned_upright(load, kind, order):
    files = [saved(noise(), kind, exif=exif(orientation, order)) for orientation in range(10)]
    assert [difference(load, data) for data in files] == [0] * 10
    assert len({load(data).numpy().tobytes() for data in files}) == 8


@pytest.mark.parametrize("side", [95, 96, 191, 192, 383, 384, 801])
def test_a_large_jpeg_is_decoded_at_the_same_scale(load, side):
    assert difference(load, saved(noise(side + 37, side), "JPEG")) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("curve", [None, [563], [round(65535 * (step / 63) ** 1.8) for step in range(64)]])
def test_wide_colour_becomes_srgb(load, kind, curve):
    data = saved(noise(), kind, icc_profile=wide_profile(curve))
    assert difference(load, data) <= 1
    assert np.abs(load(data).numpy().astype(int) - load(saved(noise(), kind)).numpy()).max() > 10


@pytest.mark.parametrize(("old", "new"), [(96, 64), (48, 32), (32, 32), (77, 20)])
def test_the_second_resize_equals_pillows(old, new):
    square = np.random.default_rng(0).integers(0, 256, (old, old, 3), "uint8")
    np.testing.assert_array_equal(pictures.resize(tf.constant(square), new), resize(square, new))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<html>", "not a JPEG, PNG"),
        (saved(noise(), "TIFF"), "Convert HEIC, AVIF and TIFF"),
        (saved(noise(mode="P"), "BMP"), "24-bit BMP"),
        (saved(noise(), "JPEG")[:900], "Invalid JPEG"),
        *((saved(noise(3, 40), kind), "too small") for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP")),
        (saved(noise(), "PNG").replace(struct.pack(">II", 61, 43), struct.pack(">II", 12000, 12000)), "too large"),
        (saved(noise(), "JPEG").replace(struct.pack(">HH", 43, 61), struct.pack(">HH", 12000, 12000)), "too large"),
        (saved(noise(), "GIF").replace(struct.pack("<HH", 61, 43), struct.pack("<HH", 12000, 12000)), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_picture_gives_its_cause(load, data, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        load(data)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(6, 39), st.integers(0, 600), st.binary(min_size=1, max_size=4))
def test_damaged_metadata_never_costs_the_picture(load, in_exif, in_profile, damage):
    def damaged(data, at):
        return data[:at] + damage + data[at + len(damage) :]

    options = {"exif": damaged(exif(6, "<"), in_exif), "icc_profile": damaged(wide_profile(), in_profile)}
    assert load(saved(noise(), "JPEG", **options)).shape == (SIZE, SIZE, 3)
