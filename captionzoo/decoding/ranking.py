"""Finds the best few of many scores without sorting them: they lie in the groups with the best maxima."""

from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import take_rows

GROUP = 64
NO_SUCH_TOKEN = -4e9  # below a banned token's logit


def in_whole_groups(scores: Tensor) -> Tensor:
    if not (missing := -scores.shape[-1] % GROUP):
        return scores
    return ops.concatenate([scores, ops.full((*ops.shape(scores)[:-1], missing), NO_SUCH_TOKEN)], axis=-1)


def best_of_rows(scores: Tensor, head_starts: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best sums of `scores` [inputs, rows, width] and `head_starts` [inputs, rows], with their rows and columns."""
    _, rows, width = scores.shape
    groups = width // GROUP
    maxima = ops.max(ops.reshape(scores, (-1, rows, groups, GROUP)), axis=-1) + head_starts[..., None]
    _, best_groups = ops.top_k(ops.reshape(maxima, (-1, rows * groups)), min(count, rows * groups))
    finalists = take_rows(ops.reshape(scores, (-1, rows * groups, GROUP)), best_groups)
    finalists += take_rows(head_starts, best_groups // groups)[..., None]
    best, places = ops.top_k(ops.reshape(finalists, (-1, best_groups.shape[1] * GROUP)), count)
    cells = take_rows(best_groups, places // GROUP) * GROUP + places % GROUP
    return best, cells // width, cells % width
