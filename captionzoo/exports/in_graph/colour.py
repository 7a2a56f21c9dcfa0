"""Converts to sRGB from ICC profiles that are three curves and a matrix, such as Display P3 and Adobe RGB."""

import numpy as np
import tensorflow as tf

from captionzoo.exports.in_graph.binary import holds, number, numbers, part
from captionzoo.zoo.contracts import Tensor

MAX_TAGS = 100
MAX_CURVE_POINTS = 4096
# The XYZ of sRGB's red, green and blue under D50, which is the white that profiles are adapted to.
SRGB_PRIMARIES = [[0.436035, 0.222485, 0.013916], [0.385117, 0.716905, 0.097077], [0.143051, 0.060610, 0.713913]]
LEVELS = np.linspace(0, 1, 256, dtype="float32")
LIGHT_STEPS = 2**14


def to_srgb(pixels: Tensor, profile: Tensor) -> Tensor:
    """pixels: int32 [rows, columns, 3]. Any other kind of profile, or none, leaves them as they are."""
    table = numbers(profile, 132, 3 * MAX_TAGS, 4)
    names = [int.from_bytes(colour + kind) for kind in (b"XYZ", b"TRC") for colour in (b"r", b"g", b"b")]
    listed = (table[::3] == np.array(names, "int32")[:, None]) & (tf.range(MAX_TAGS) < number(profile, 128, 4))

    def convert() -> Tensor:
        starts = tf.maximum(tf.gather(table[1::3], tf.argmax(listed, axis=1)), 0)
        primaries = tf.stack([_fixed_point(part(profile, start), 8, 3) for start in tf.unstack(starts[:3])])
        curves = tf.map_fn(lambda start: _curve(part(profile, start)), starts[3:], fn_output_signature=tf.float32)
        light = tf.gather(tf.reshape(curves, [-1]), pixels + tf.range(3) * 256)
        light = tf.tensordot(light, primaries @ np.linalg.inv(SRGB_PRIMARIES).astype("float32"), 1)
        return tf.gather(_srgb_levels(), tf.clip_by_value(tf.cast(light * LIGHT_STEPS + 0.5, tf.int32), 0, LIGHT_STEPS))

    usable = holds(profile, 16, b"RGB XYZ ") & tf.reduce_all(tf.reduce_any(listed, axis=1))
    return tf.cond(usable, convert, lambda: pixels)


def _srgb_levels() -> np.ndarray:
    light = np.linspace(0, 1, LIGHT_STEPS + 1)
    return np.rint(255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)).astype(
        "int32"
    )


def _fixed_point(tag: Tensor, start: int, count: int) -> Tensor:
    return tf.cast(numbers(tag, start, count, 4), tf.float32) / 2**16


def _curve(tag: Tensor) -> Tensor:
    """The light that each of the 256 levels stands for."""
    count = tf.minimum(number(tag, 8, 4), MAX_CURVE_POINTS)
    points = tf.cast(numbers(tag, 12, MAX_CURVE_POINTS + 1, 2), tf.float32)
    place = LEVELS * tf.cast(tf.maximum(count - 1, 0), tf.float32)
    below, above = (tf.gather(points, tf.cast(place, tf.int32) + step) for step in (0, 1))
    sampled = (below + place % 1 * (above - below)) / 65535
    sampled = tf.where(count > 1, sampled, LEVELS ** tf.where(count == 1, points[0] / 256, 1))

    gamma, a, b, c, d, e, f = tf.unstack(_fixed_point(tag, 12, 7))  # the ICC specification's own letters
    power, straight = tf.nn.relu(a * LEVELS + b) ** gamma, d > LEVELS
    formulas = [LEVELS**gamma, power, power + c, tf.where(straight, c * LEVELS, power)]
    formulas.append(tf.where(straight, c * LEVELS + f, power + e))
    return tf.where(holds(tag, 0, b"para"), tf.gather(formulas, tf.minimum(number(tag, 8, 2), 4)), sampled)
