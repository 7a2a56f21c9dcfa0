"""What answers come from. A run's Keras model is made only if a program must be built."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from captionzoo.checkpoints.run_folder import Run

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import ZooModel


class Trained:
    """A run's best weights, or a Keras model with whatever weights it has at each call, which only XLA can run."""

    def __init__(self, source: "Run | ZooModel") -> None:
        self._source = source
        self.identity: object = None  # for the cache of programs
        self.use_xla: bool | None = None
        if isinstance(source, Run):
            self.name = source.description.model
            self.config = source.description.config
            self._weights = source.best_weights()
            if source.architecture.is_built_in:  # a plugin's code can change unseen
                self.identity = [self.name, self.config, digest(self._weights)]
        else:
            self.name = source.name
            self.config = vars(source.config)
            self.use_xla = True

    @cached_property
    def model(self) -> "ZooModel":
        """Imports Keras."""
        return self._source.load_model(self._weights) if isinstance(self._source, Run) else self._source


def digest(weights: Mapping[str, np.ndarray]) -> str:
    """Differs whenever a weight does."""
    combined = xxhash.xxh3_128()
    for name in sorted(weights):
        combined.update(name.encode() + weights[name].tobytes())
    return combined.hexdigest()
