"""Random bits as a hash of a counter, in a few integer operations that XLA turns into vector code."""

from keras import ops

from captionzoo.zoo.contracts import Tensor


def scramble(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser, on int32 that wraps around."""
    bits = ops.bitwise_xor(bits, _shift_right(bits, 16)) * (0x85EBCA6B - 2**32)
    bits = ops.bitwise_xor(bits, _shift_right(bits, 13)) * (0xC2B2AE35 - 2**32)
    return ops.bitwise_xor(bits, _shift_right(bits, 16))


def as_uniform(bits: Tensor) -> Tensor:
    """Strictly between 0 and 1."""
    return (ops.cast(_shift_right(bits, 9), "float32") + 0.5) / 2**23


def _shift_right(bits: Tensor, places: int) -> Tensor:
    """Shifts zeros in. LiteRT has no bitwise and."""
    return ops.right_shift(bits, places) - ops.right_shift(bits, 31) * 2 ** (32 - places)
