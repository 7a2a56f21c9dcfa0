"""A transformer's key-value cache. All of an input's beams share it, so it stays in place when they are reordered."""

from typing import NamedTuple

from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import MASKED


class BeamLog(NamedTuple):
    """Each step fills one slot for each beam. When beams change places, the search moves only `mask`."""

    entries: list[Tensor]  # keys and values [inputs, heads, slots, head_width]
    mask: Tensor  # [inputs, beams, slots]: 0 at the slots of a beam's own past


def empty_log(like: list[Tensor], beams: int, length: int) -> BeamLog:
    """With an entry for each tensor [inputs, heads, ..., head_width] in `like`."""
    inputs, heads, _, head_width = ops.shape(like[0])
    empty = ops.zeros((inputs, heads, length * beams, head_width), like[0].dtype)
    return BeamLog([empty] * len(like), ops.full((inputs, beams, length * beams), MASKED, "float32"))


def seeing_own_slot(log: BeamLog, position: Tensor) -> Tensor:
    """The log's mask, once each beam has written at `position`."""
    _, beams, slots = log.mask.shape
    return ops.where(ops.arange(slots) - ops.arange(beams)[:, None] == position * beams, 0.0, log.mask)
