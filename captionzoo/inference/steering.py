"""What a caller may change in a language model's search, between its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from captionzoo.data_pipeline.vocabulary import START

GUIDANCE = 0.5
PLAUSIBLE = 0.05  # of the likeliest token's probability; guidance never raises one that has less
BASELINE_FLOOR = -12.0  # a log-probability; below it, differences are noise


@dataclass(frozen=True)
class Steering:
    """By default, nothing."""

    opener: int = START  # a prompt that has begun the answer gives its last token here
    is_enough: Callable[[np.ndarray], bool] = lambda tokens: False  # ends a text after these tokens
    baseline: Sequence[int] = ()  # the prompt without its picture

    def guided(self, logits: np.ndarray) -> np.ndarray:
        """Takes [prompts, ..., vocabulary], and favours the tokens that the picture has made likelier.

        This is classifier-free guidance (Sanchez et al., 2023). Without it, beams settle on stock phrases.
        """
        if not self.baseline:
            return logits[0]
        seeing, blind = log_softmax(logits)
        is_plausible = seeing > seeing.max(axis=-1, keepdims=True) + np.log(PLAUSIBLE)
        # The others stay possible, for when a rule of the search bans all that are plausible.
        gain = np.where(is_plausible, GUIDANCE * (seeing - np.maximum(blind, BASELINE_FLOOR)), BASELINE_FLOOR)
        return seeing + gain


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
