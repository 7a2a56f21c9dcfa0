"""A captioner of your own. It trains, resumes, captions, compares and exports as the zoo's do.

captionzoo train own-model --plugin own_model.py --data photos/ --out runs/own
captionzoo caption photo.jpg --plugin own_model.py --run runs/own
"""

from dataclasses import dataclass

from keras import layers, ops

import captionzoo
from captionzoo.zoo.transformer_decoder import TransformerCaptioner, TransformerConfig


@dataclass(frozen=True)
class OwnConfig(TransformerConfig):
    hidden: int = 256  # --set hidden=512 changes it


@captionzoo.register("own-model")
class OwnModel(TransformerCaptioner):
    """Each cell of the picture is told the mean of all; transformer decoder."""

    Config = OwnConfig

    def __init__(self, config, **layer_options):
        super().__init__(config, **layer_options)
        self.expand = layers.Dense(config.hidden, activation="gelu")
        self.shrink = layers.Dense(config.width)
        self.norm = layers.LayerNormalization()

    def encode(self, inputs):
        grid = self.picture_grid(inputs)  # [pictures, cells, width]
        summary = self.shrink(self.expand(ops.mean(grid, axis=1, keepdims=True)))
        return self.norm(grid + summary)
