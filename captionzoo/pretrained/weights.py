"""What reading any checkpoint's weights needs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from captionzoo.errors import UserError

Weights = Iterable[tuple[str, np.ndarray]]  # one at a time, so that loading never holds a second copy of a model


def renamed(weights: Weights, rules: Mapping[str, str]) -> Weights:
    """Applies every rule, in order, to each weight's name."""
    for name, tensor in weights:
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        yield name, tensor.astype("float32", copy=False)


@contextmanager
def explaining_mismatch(name: str) -> Iterator[None]:
    """Turns a missing setting or a wrong shape into a message about the model."""
    try:
        yield
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(
            f"The settings and weights of {name} are incomplete or do not fit each other. "
            "Save or download the model again, or choose another backbone."
        ) from error
