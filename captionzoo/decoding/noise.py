"""Random draws as a hash of (seed, position, beam, token).

`keras.random` takes no tensor as a seed, and its draws differ between devices and with XLA.
"""

from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.hashing import as_uniform, scramble


def gumbel(seeds: Tensor, position: Tensor, beams: int, size: int, tokens: Tensor) -> Tensor:
    """Noise [inputs, beams, count] that turns taking the best of `tokens` into drawing (the Gumbel-max trick).

    `size` is the vocabulary's.
    """
    stream = scramble(scramble(seeds) + position)[:, None, None]
    cells = ops.arange(beams)[:, None] * size + tokens + 1
    bits = scramble(ops.bitwise_xor(stream, scramble(cells)))
    return -ops.log(-ops.log(as_uniform(bits)))
