"""Reads a file's bytes, held as a scalar string. Past its end there is nothing, or zero, and never an error."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from captionzoo.zoo.contracts import Tensor

MAX_CHUNKS = 100_000
FAR = 2**29  # offsets in a damaged file are cut to this, so that sums of them fit int32


def part(data: Tensor, start: Tensor, length: Tensor = -1) -> Tensor:
    start = tf.minimum(start, tf.strings.length(data))
    return tf.strings.substr(data, start, length + tf.zeros_like(start))


def holds(data: Tensor, start: Tensor, wanted: bytes) -> Tensor:
    return part(data, start, len(wanted)) == wanted


def numbers(data: Tensor, start: Tensor, count: int, size: int, little_endian: Tensor = False) -> Tensor:
    """int32 [count], from numbers of `size` bytes. Only those of four bytes can be negative."""
    raw = tf.io.decode_raw(part(data, start, count * size), tf.uint8, fixed_length=count * size)
    shifts = [8 * place for place in range(size)]
    digits = tf.cast(tf.reshape(raw, (count, size)), tf.int32)
    return tf.reduce_sum(tf.bitwise.left_shift(digits, tf.where(little_endian, shifts, shifts[::-1])), axis=1)


def number(data: Tensor, start: Tensor, size: int, little_endian: Tensor = False) -> Tensor:
    """An offset, a length or a code."""
    value = numbers(data, start, 1, size, little_endian)[0]
    return tf.where(value < 0, FAR, tf.minimum(value, FAR))


def find(data: Tensor, wanted: bytes) -> Tensor:
    """Where `wanted` first starts, or else the length of `data`."""
    return tf.strings.length(tf.raw_ops.StringSplitV2(input=[data + wanted], sep=wanted, maxsplit=1).values[0])


class Chunk(NamedTuple):
    tag: Tensor
    content: Tensor
    end: Tensor


class Chunks(NamedTuple):
    """Each chunk's tag joined to its content, and where it ends."""

    tagged: Tensor
    ends: Tensor

    def starting(self, prefix: bytes) -> Tensor:
        return tf.strings.substr(self.tagged, 0, len(prefix)) == prefix

    def all(self, prefix: bytes) -> Tensor:
        """What follows the prefix, in each chunk that starts with it."""
        return tf.strings.substr(tf.boolean_mask(self.tagged, self.starting(prefix)), len(prefix), -1)

    def first(self, prefix: bytes) -> Tensor:
        return tf.concat([self.all(prefix), [b""]], axis=0)[0]


def walk(data: Tensor, start: int, read: Callable[[Tensor], Chunk]) -> Chunks:
    """`read` gives the chunk at an offset."""

    def step(at: Tensor, tagged: Tensor, ends: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tag, content, end = read(at)
        return end, tagged.write(tagged.size(), tag + content), ends.write(ends.size(), end)

    empty = (tf.TensorArray(kind, 0, dynamic_size=True, element_shape=()) for kind in (tf.string, tf.int32))
    _, tagged, ends = tf.while_loop(
        lambda at, *_: at < tf.strings.length(data), step, (start, *empty), maximum_iterations=MAX_CHUNKS
    )
    return Chunks(tagged.stack(), ends.stack())
