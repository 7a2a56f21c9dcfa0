import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from captionzoo.data_pipeline.pictures import PictureError, find_pictures, load_image, load_square


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def error(pixels, expected):
    assert pixels.dtype == np.uint8 and pixels.shape == np.shape(expected)
    return np.abs(pixels.astype(int) - np.asarray(expected)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "HEIF"])
def test_each_format_loads_under_a_wrong_extension(photo, tmp_path, kind):
    (tmp_path / "photo.gif").write_bytes(
        encoded(photo(0), kind, quality=95) if kind != "TIFF" else encoded(photo(0), kind)
    )
    assert error(load_image(tmp_path / "photo.gif"), photo(0)) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation, turn", [(3, 180), (6, 90), (8, 270)])
def test_a_picture_stored_turned_comes_out_upright(photo, kind, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert error(load_image(encoded(photo(0).rotate(turn, expand=True), kind, exif=exif)), photo(0)) < 6


@pytest.mark.parametrize("mode, kind", [("CMYK", "JPEG"), ("L", "PNG"), ("LA", "PNG"), ("P", "GIF"), ("1", "PNG")])
def test_other_modes_become_rgb(photo, mode, kind):
    picture = photo(0).convert(mode)
    assert error(load_image(encoded(picture, kind)), picture.convert("RGB")) < 4


@pytest.mark.parametrize("dtype, white, kind", [(np.uint16, 65535, "PNG"), (np.float32, 1, "TIFF")])
def test_deep_grey_is_scaled_not_clipped(photo, dtype, white, kind):
    grey = photo(0).convert("L")
    deep = Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype))
    assert error(load_image(encoded(deep, kind)), grey.convert("RGB")) < 1


def test_transparent_parts_show_white():
    hidden = Image.new("RGBA", (8, 8), (255, 0, 255, 0))
    keyed = encoded(Image.new("P", (8, 8), 0), "GIF", transparency=0)
    assert load_image(encoded(hidden, "PNG")).min() == load_image(keyed).min() == 255


def test_an_animation_gives_its_first_frame(photo):
    frames = encoded(photo(0), "WEBP", save_all=True, append_images=[photo(1)], lossless=True)
    assert error(load_image(frames), photo(0)) == 0


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    red = Image.new("RGB", (8, 8), "red")
    assert error(load_image(encoded(red, "PNG", icc_profile=red_is_blue)), Image.new("RGB", (8, 8), "blue")) < 2
    assert error(load_image(encoded(red, "PNG", icc_profile=b"damaged")), red) == 0


def png_claiming(side):
    content = bytearray(encoded(Image.new("1", (8, 8)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
        (encoded(Image.effect_noise((64, 64), 50), "JPEG")[:900], "truncated"),
        (encoded(Image.effect_noise((64, 64), 50), "PNG")[:900], "truncated"),
        (encoded(Image.new("RGB", (1, 1)), "PNG"), "too small"),
        (png_claiming(12_000), "120 megapixels"),
        (png_claiming(30_000), "120 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PictureError, match=rf"bad\.jpg.*{cause}"):
        load_image(tmp_path / "bad.jpg")


def test_every_kind_of_source_gives_the_same_square(photo, tmp_path):
    picture = photo(0, tmp_path / "a.png")
    for source in (tmp_path / "a.png", str(tmp_path / "a.png"), encoded(picture, "PNG"), picture, np.asarray(picture)):
        assert error(load_square(source, 16), picture.resize((16, 16), Image.Resampling.BILINEAR)) == 0
    with pytest.raises(PictureError, match="uint8"):
        load_image(np.zeros((8, 8, 3)))


def test_a_big_jpeg_decoded_at_a_smaller_scale_looks_the_same(photo):
    content = encoded(photo(0, size=(1200, 800)), "JPEG")
    assert error(load_square(content, 32), load_square(load_image(content), 32)) < 1.5


def test_pictures_are_found_in_any_case_and_litter_is_not(tmp_path):
    wanted = ["IMG.JPG", "a/été [1].heic"]
    for name in [*wanted, "._IMG.JPG", "__MACOSX/b.jpg", ".cache/c.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_pictures(tmp_path) == [tmp_path / name for name in wanted]
