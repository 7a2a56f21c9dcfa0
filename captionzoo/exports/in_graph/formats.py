"""Decodes the formats that TensorFlow has decoders for, with the metadata that those decoders ignore."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from captionzoo.data_pipeline.pictures import MAX_PIXELS, MIN_SIDE
from captionzoo.exports.in_graph.binary import FAR, Chunk, find, holds, number, numbers, part, walk
from captionzoo.zoo.contracts import Tensor

MAX_SIDE = 65_535
JPEG_DIVISORS = (1, 2, 4, 8)
MAX_PACKED_PROFILE = 65_536  # larger ones are tables, which are not applied anyway

Admit = Callable[[Tensor, Tensor], Tensor]  # takes the height and width in the header; gives the bytes if they pass


class Decoded(NamedTuple):
    pixels: Tensor  # uint8 [height, width, 3 or 4], as stored
    exif: Tensor = b""
    xmp: Tensor = b""
    profile: Tensor = b""


def decode(data: Tensor, least_side: int, name: Tensor) -> Decoded:
    """A JPEG is scaled down while decoding, as far as `least_side` allows. Errors call the picture `name`."""

    def require(data: Tensor, condition: Tensor, problem: str) -> Tensor:
        with tf.control_dependencies([tf.Assert(condition, [tf.strings.join([name, problem], " ")])]):
            return tf.identity(data)

    def admit(height: Tensor, width: Tensor) -> Tensor:
        sides = tf.cast([height, width], tf.int64)
        small = (tf.reduce_prod(sides) <= MAX_PIXELS) & (tf.reduce_max(sides) <= MAX_SIDE)
        limit = f"is too large: the limits are {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side."
        too_small = f"is too small or is damaged: a side needs {MIN_SIDE} pixels or more."
        return require(require(data, small, limit), tf.reduce_min(sides) >= MIN_SIDE, too_small)

    readers: dict[Callable[..., Decoded], Tensor] = {
        partial(_jpeg, least_side=least_side): holds(data, 0, b"\xff\xd8\xff"),
        _png: holds(data, 0, b"\x89PNG\r\n\x1a\n"),
        _webp: holds(data, 0, b"RIFF") & holds(data, 8, b"WEBP"),
        _gif: holds(data, 0, b"GIF8"),
        # TensorFlow takes a palette's indices for grey, and a padding byte for alpha.
        _bmp: holds(data, 0, b"BM") & holds(data, 28, b"\x18\0\0\0\0\0"),
    }
    fits = tf.stack(list(readers.values()))
    fits = require(fits, data != b"", "is empty.")
    unknown = "is not a JPEG, PNG, WebP, GIF or 24-bit BMP picture. Convert HEIC, AVIF and TIFF to JPEG first."
    chosen = tf.argmax(require(fits, tf.reduce_any(fits), unknown), output_type=tf.int32)
    decoded = tf.switch_case(chosen, [partial(reader, data, admit) for reader in readers])
    return decoded._replace(pixels=tf.ensure_shape(decoded.pixels, (None, None, None)))


def _jpeg(data: Tensor, admit: Admit, least_side: int) -> Decoded:
    def segment(at: Tensor) -> Chunk:
        marker, length = number(data, at, 2), number(data, at + 2, 2)
        is_filler = (marker < 0xFFC0) | (marker == 0xFFFF)
        end = tf.where(is_filler, at + 1, tf.where(marker == 0xFFDA, FAR, at + 2 + length))  # 0xFFDA starts the pixels
        return Chunk(part(data, at, 2), part(data, at + 4, tf.where(is_filler, 0, tf.maximum(length - 2, 0))), end)

    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(data))
    admitted = admit(height, width)
    halvings = tf.reduce_sum(tf.cast(tf.minimum(height, width) // JPEG_DIVISORS[1:] >= least_side, tf.int32))
    decoders = [
        partial(tf.io.decode_jpeg, admitted, 3, divisor, dct_method="INTEGER_ACCURATE") for divisor in JPEG_DIVISORS
    ]
    segments = walk(data, 2, segment)
    numbered_pieces = segments.all(b"\xff\xe2ICC_PROFILE\0")
    return Decoded(
        tf.switch_case(halvings, decoders),
        segments.first(b"\xff\xe1Exif\0\0"),
        segments.first(b"\xff\xe1http://ns.adobe.com/xap/1.0/\0"),
        tf.strings.reduce_join(part(numbered_pieces, 2)),
    )


def _png(data: Tensor, admit: Admit) -> Decoded:
    def chunk(at: Tensor) -> Chunk:
        length = number(data, at, 4)
        return Chunk(part(data, at + 4, 4), part(data, at + 8, length), at + 12 + length)

    def sixteen_bit_grey() -> Tensor:
        """Rounded, where every other 16-bit kind keeps its high byte."""
        return tf.cast((tf.cast(tf.io.decode_png(admitted, 3, tf.uint16), tf.int32) + 128) // 257, tf.uint8)

    admitted, chunks = admit(number(data, 20, 4), number(data, 16, 4)), walk(data, 8, chunk)
    # Asked for an alpha channel that the file lacks, TensorFlow can fill it with 1 in place of 255.
    has_alpha = (number(data, 25, 1) >= 4) | tf.reduce_any(chunks.starting(b"tRNS"))
    pixels = tf.case(
        [(holds(data, 24, b"\x10\0"), sixteen_bit_grey), (has_alpha, lambda: tf.io.decode_png(admitted, 4))],
        default=lambda: tf.io.decode_png(admitted, 3),
    )
    named = chunks.first(b"iCCP")
    packed = part(named, find(named, b"\0") + 2)
    size = tf.strings.length(packed)
    profile = tf.cond(
        (size > 0) & (size <= MAX_PACKED_PROFILE),
        lambda: tf.io.decode_compressed(packed, "ZLIB"),
        lambda: b"",
    )
    return Decoded(pixels, chunks.first(b"eXIf"), chunks.first(b"iTXtXML:com.adobe.xmp"), profile)


def _webp(data: Tensor, admit: Admit) -> Decoded:
    def chunk(at: Tensor) -> Chunk:
        length = number(data, at + 4, 4, little_endian=True)
        return Chunk(part(data, at, 4), part(data, at + 8, length), at + 8 + length + length % 2)

    extended = numbers(data, 24, 2, 3, little_endian=True) + 1
    lossless = tf.bitwise.right_shift(numbers(data, 21, 1, 4, little_endian=True), [0, 14]) % 2**14 + 1
    lossy = numbers(data, 26, 2, 2, little_endian=True) % 2**14
    sides = tf.where(holds(data, 12, b"VP8X"), extended, tf.where(holds(data, 12, b"VP8L"), lossless, lossy))
    admitted, chunks = admit(sides[1], sides[0]), walk(data, 12, chunk)

    # The decoder would hold every frame of an animation in memory, so the file is cut after the first.
    end = tf.reduce_min(tf.where(chunks.starting(b"ANMF"), chunks.ends, 8 + number(data, 4, 4, little_endian=True)))
    size = tf.strings.reduce_join(
        tf.gather([bytes([byte]) for byte in range(256)], (end - 8) // [1, 2**8, 2**16, 2**24] % 256)
    )
    frames = tf.raw_ops.DecodeWebP(contents=b"RIFF" + size + part(admitted, 8, end - 8))
    return Decoded(frames[0], chunks.first(b"EXIF"), chunks.first(b"XMP "), chunks.first(b"ICCP"))


def _gif(data: Tensor, admit: Admit) -> Decoded:
    """TensorFlow paints the transparent colour black, so a copy of the first frame is made with that colour white."""
    admitted = admit(number(data, 8, 2, little_endian=True), number(data, 6, 2, little_endian=True))

    def palette_size(flags: Tensor) -> Tensor:
        return tf.where(flags >= 128, tf.bitwise.left_shift(6, flags % 8), 0)

    def after_blocks(start: Tensor) -> Tensor:
        return (
            1 + tf.while_loop(lambda at: number(data, at, 1) > 0, lambda at: [at + 1 + number(data, at, 1)], [start])[0]
        )

    def skip_extension(at: Tensor, transparent: Tensor) -> tuple[Tensor, Tensor]:
        names_one = holds(data, at, b"!\xf9") & (number(data, at + 3, 1) % 2 == 1)
        return after_blocks(at + 2), tf.where(names_one, number(data, at + 6, 1), transparent)

    header = 13 + palette_size(number(data, 10, 1))
    frame, transparent = tf.while_loop(lambda at, _: holds(data, at, b"!"), skip_extension, (header, 256))
    own_palette = palette_size(number(data, frame + 9, 1))
    still = part(admitted, 0, header) + part(data, frame, after_blocks(frame + 11 + own_palette) - frame) + b";"
    colour = tf.where(own_palette > 0, header + 10, 13) + 3 * transparent
    whitened = part(still, 0, colour) + b"\xff\xff\xff" + part(still, colour + 3)
    in_palette = 3 * transparent < tf.where(own_palette > 0, own_palette, header - 13)
    return Decoded(tf.io.decode_gif(tf.where(in_palette, whitened, still))[0])


def _bmp(data: Tensor, admit: Admit) -> Decoded:
    width, height = tf.unstack(tf.abs(numbers(data, 18, 2, 4, little_endian=True)))
    return Decoded(tf.io.decode_bmp(admit(height, width), 3))
