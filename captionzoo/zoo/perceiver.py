"""Perceiver (Jaegle et al., 2021): a few learned latents read the picture, so cost is linear in its size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import Composite, CrossAttention, EncoderBlock, FeedForward, layer_norm, small_normal
from captionzoo.zoo.presets import captioner_presets
from captionzoo.zoo.registry import register
from captionzoo.zoo.transformer_decoder import TransformerCaptioner, TransformerConfig


@dataclass(frozen=True)
class PerceiverConfig(TransformerConfig):
    latents: int = 8
    repeats: int = 2  # how often the latents read the picture; all but the first time share weights
    latent_layers: int = 1
    pooled_latents: bool = False  # each latent begins with the mean of its own run of cells


class PerceiverBlock(Composite):
    """The latents attend to the picture, then to each other."""

    def __init__(self, config: PerceiverConfig) -> None:
        super().__init__()
        self.to_picture = CrossAttention(config.width, config.heads, config.dropout)
        self.feed_forward = FeedForward(config.width, config.expansion, config.dropout)
        self.among_latents = [
            EncoderBlock(config.width, config.heads, config.expansion, config.dropout)
            for _ in range(config.latent_layers)
        ]

    def call(self, latents: Tensor, grid: Tensor, repeats: int = 1) -> Tensor:
        keys_values = self.to_picture.read(grid)
        for _ in range(repeats):
            latents = self.feed_forward(self.to_picture(latents, keys_values))
            for block in self.among_latents:
                latents = block(latents)
        return latents


@register("perceiver")
class Perceiver(TransformerCaptioner):
    Config = PerceiverConfig
    presets = captioner_presets(
        tiny={"latents": 4, "repeats": 1, "decoder_layers": 1},
        small={"latents": 16, "repeats": 1, "pooled_latents": True},
        large={"latents": 49, "pooled_latents": True, "latent_layers": 2, "decoder_layers": 6, "expansion": 4},
    )

    def __init__(self, config: PerceiverConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.latents = self.add_weight((config.latents, config.width), small_normal(), name="latents", autocast=False)
        self.first_block = PerceiverBlock(config)
        self.shared_block = PerceiverBlock(config) if config.repeats > 1 else None
        self.memory_norm = layer_norm()

    def encode(self, inputs: Batch) -> Tensor:
        grid = self.picture_grid(inputs)
        latents = ops.broadcast_to(ops.cast(self.latents, grid.dtype), (ops.shape(grid)[0], *self.latents.shape))
        if self.config.pooled_latents:
            # Learned latents alone all attend evenly at first, and so all come out as the same mean of the picture.
            latents += ops.einsum("lc,pcw->plw", ops.cast(_runs(self.config.latents, grid.shape[1]), grid.dtype), grid)
        latents = self.first_block(latents, grid)
        if self.shared_block is not None:
            latents = self.shared_block(latents, grid, repeats=self.config.repeats - 1)
        return self.memory_norm(latents)


def _runs(latents: int, cells: int) -> np.ndarray:
    """[latents, cells]: weights that average the cells in equal, consecutive runs."""
    edges = np.linspace(0, cells, latents + 1)[:, None]
    return (np.diff(np.clip(edges - np.arange(cells), 0, 1), axis=0) * latents / cells).astype("float32")
