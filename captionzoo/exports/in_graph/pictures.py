"""`load_square` and `resize`, rounding where Pillow rounds, since one level of difference can change a caption."""

import tensorflow as tf

from captionzoo.exports.in_graph.binary import find, holds, number, numbers, part
from captionzoo.exports.in_graph.colour import to_srgb
from captionzoo.exports.in_graph.formats import decode
from captionzoo.zoo.contracts import Tensor

ORIENTATION_TAG = 0x0112
MAX_EXIF_ENTRIES = 256
STRIP_PIXELS = 2**19  # widened to float64 at a time
WEIGHT_ONE = 2**22  # Pillow's filter weights are whole multiples of its inverse


def load_square(data: Tensor, size: int, name: Tensor = "The picture") -> Tensor:
    """From a file's bytes to uint8 [size, size, 3]."""
    stored = decode(data, 2 * size, name)
    pixels = _upright(stored.pixels, _orientation(stored.exif, stored.xmp))
    # Pillow 13 narrows a picture first, unless it has far more rows to lose than columns.
    is_tall = tf.shape(pixels)[0] - size > tf.maximum(0, 2 * (tf.shape(pixels)[1] - size))
    return _transposed_if(is_tall, _squashed(_transposed_if(is_tall, pixels), stored.profile, size))


def resize(square: Tensor, size: int) -> Tensor:
    weights = _bilinear_weights(square.shape[0], size)
    for _ in ("across", "down"):
        square = _mix_rows(tf.transpose(square, (1, 0, 2)), weights)
    return square


def _squashed(pixels: Tensor, profile: Tensor, size: int) -> Tensor:
    height, width, _ = tf.unstack(tf.shape(pixels))
    across, rows = _bilinear_weights(width, size), STRIP_PIXELS // width

    def narrowed(top: Tensor) -> Tensor:
        strip = tf.cast(pixels[top : top + rows], tf.int32)
        colours = to_srgb(strip[..., :3], profile)
        colours = tf.cond(tf.shape(strip)[2] == 4, lambda: _over_white(colours, strip[..., 3:]), lambda: colours)
        return _mix_rows(tf.transpose(colours, (1, 0, 2)), across)

    _, narrow = tf.while_loop(
        lambda top, _: top < height,
        lambda top, done: (top + rows, tf.concat([done, narrowed(top)], axis=1)),
        (0, tf.zeros((size, 0, 3), tf.uint8)),
        shape_invariants=(tf.TensorShape(()), tf.TensorShape((size, None, 3))),
        parallel_iterations=1,
    )
    return tf.ensure_shape(_mix_rows(tf.transpose(narrow, (1, 0, 2)), _bilinear_weights(height, size)), (size, size, 3))


def _bilinear_weights(old: Tensor, new: int) -> Tensor:
    """float64 [new, old]: a triangle around each new pixel, which widens as the picture shrinks."""
    scale = tf.cast(old, tf.float64) / new
    old_centres, new_centres = (tf.cast(tf.range(count), tf.float64) + 0.5 for count in (old, new))
    weights = tf.nn.relu(1 - tf.abs(old_centres - new_centres[:, None] * scale) / tf.maximum(scale, 1))
    return tf.floor(weights / tf.reduce_sum(weights, axis=1, keepdims=True) * WEIGHT_ONE + 0.5) / WEIGHT_ONE


def _mix_rows(pixels: Tensor, weights: Tensor) -> Tensor:
    mixed = weights @ tf.reshape(tf.cast(pixels, tf.float64), (tf.shape(pixels)[0], -1))
    levels = tf.cast(tf.minimum(mixed + 0.5, 255), tf.uint8)
    return tf.reshape(levels, (weights.shape[0], tf.shape(pixels)[1], 3))


def _over_white(colours: Tensor, alpha: Tensor) -> Tensor:
    return (colours * alpha + 255 * (255 - alpha) + 127) // 255


def _orientation(exif: Tensor, xmp: Tensor) -> Tensor:
    """From EXIF's first directory, or else from XMP."""
    tiff = part(exif, tf.where(holds(exif, 0, b"Exif\0\0"), 6, 0))
    little_endian = holds(tiff, 0, b"II")
    directory = number(tiff, 4, 4, little_endian)
    entries = tf.reshape(numbers(tiff, directory + 2, 6 * MAX_EXIF_ENTRIES, 2, little_endian), (-1, 6))
    found = (entries[:, 0] == ORIENTATION_TAG) & (
        tf.range(MAX_EXIF_ENTRIES) < number(tiff, directory, 2, little_endian)
    )
    entry = entries[tf.argmax(found)]  # tag, type, count (2), value (2)
    value = tf.where((entry[1] == 4) & ~little_endian, entry[5], entry[4])  # type 4 takes four bytes

    key = b"tiff:Orientation"
    after_key = part(xmp, find(xmp, key) + len(key))
    digit = number(after_key, tf.where(holds(after_key, 0, b">"), 1, 2), 1) - ord("0")
    return tf.where(tf.reduce_any(found), value, digit)


def _upright(pixels: Tensor, orientation: Tensor) -> Tensor:
    def among(*orientations: int) -> Tensor:
        return tf.reduce_any(orientation == orientations)

    turned = _transposed_if(among(5, 6, 7, 8), pixels)
    return tf.reverse(turned, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])


def _transposed_if(condition: Tensor, pixels: Tensor) -> Tensor:
    return tf.cond(condition, lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
