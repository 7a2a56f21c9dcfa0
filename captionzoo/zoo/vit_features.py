"""A transformer encoder over the grid of picture features, under the transformer decoder."""

from dataclasses import dataclass
from typing import Any

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import EncoderBlock, layer_norm
from captionzoo.zoo.presets import captioner_presets
from captionzoo.zoo.registry import register
from captionzoo.zoo.transformer_decoder import TransformerCaptioner, TransformerConfig


@dataclass(frozen=True)
class VitFeaturesConfig(TransformerConfig):
    encoder_layers: int = 1


@register("vit-features")
class VitFeatures(TransformerCaptioner):
    Config = VitFeaturesConfig
    presets = captioner_presets(
        tiny={"decoder_layers": 1}, large={"encoder_layers": 6, "decoder_layers": 6, "expansion": 4}
    )

    def __init__(self, config: VitFeaturesConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.encoder = [
            EncoderBlock(config.width, config.heads, config.expansion, config.dropout)
            for _ in range(config.encoder_layers)
        ]
        self.memory_norm = layer_norm()

    def encode(self, inputs: Batch) -> Tensor:
        grid = self.picture_grid(inputs)
        for block in self.encoder:
            grid = block(grid)
        return self.memory_norm(grid)
