"""Random draws as a hash of (seed, position, beam, token).

`keras.random` takes no tensor as a seed, and its draws differ between devices and with XLA.
"""

from keras import ops

from captionzoo.zoo.contracts import Tensor


def gumbel(seeds: Tensor, position: Tensor, beams: int, size: int, tokens: Tensor) -> Tensor:
    """Noise [inputs, beams, count] that turns taking the best of `tokens` into drawing (the Gumbel-max trick).

    `size` is the vocabulary's.
    """
    stream = _scramble(_scramble(seeds) + position)[:, None, None]
    cells = ops.arange(beams)[:, None] * size + tokens + 1
    bits = _scramble(ops.bitwise_xor(stream, _scramble(cells)))
    uniform = (ops.cast(_shift_right(bits, 9), "float32") + 0.5) / 2**23
    return -ops.log(-ops.log(uniform))


def _scramble(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser, on int32 that wraps around."""
    bits = ops.bitwise_xor(bits, _shift_right(bits, 16)) * (0x85EBCA6B - 2**32)
    bits = ops.bitwise_xor(bits, _shift_right(bits, 13)) * (0xC2B2AE35 - 2**32)
    return ops.bitwise_xor(bits, _shift_right(bits, 16))


def _shift_right(bits: Tensor, places: int) -> Tensor:
    return ops.bitwise_and(ops.right_shift(bits, places), 2 ** (32 - places) - 1)
