"""The transformer decoder, with its key-value cache, under any encoder."""

from dataclasses import dataclass
from typing import Any

from keras import ops

from captionzoo.zoo.captioner import Captioner, CaptionerConfig
from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import Composite, CrossAttention, FeedForward, SelfAttention, TiedEmbedding


@dataclass(frozen=True)
class TransformerConfig(CaptionerConfig):
    decoder_layers: int = 2
    expansion: int = 2  # feed-forward width, as a multiple of `width`


class DecoderBlock(Composite):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.to_text = SelfAttention(config.width, config.heads, config.dropout)
        self.to_memory = CrossAttention(config.width, config.heads, config.dropout)
        self.feed_forward = FeedForward(config.width, config.expansion, config.dropout)

    def call(self, hidden: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        return self.feed_forward(self.to_memory(self.to_text(hidden, visible), self.to_memory.read(memory)))

    def step(self, hidden: Tensor, keys_values: list[Tensor], cache: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cache = self.to_text.step(hidden, cache, position)
        # An input's beams stand where its words stand in training, so they share one copy of its memory.
        return self.feed_forward(self.to_memory(hidden, keys_values)), cache


def visible_within_text(positions: Tensor) -> Tensor:
    """[rows, 1, length, length]: a token sees itself and the earlier tokens of its own text."""
    index = ops.arange(ops.shape(positions)[1])
    distance = index[:, None] - index[None, :]
    return ((distance >= 0) & (distance <= positions[:, :, None]))[:, None]


class TransformerCaptioner(Captioner):
    """Subclasses add `encode`, which returns memory [pictures, vectors, width]."""

    def __init__(self, config: TransformerConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.places = TiedEmbedding(config.max_tokens + 1, config.width)
        self.decoder = [DecoderBlock(config) for _ in range(config.decoder_layers)]

    def decode(self, memory: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden = self.words(tokens) + self.places(positions)
        visible = visible_within_text(positions)
        for block in self.decoder:
            hidden = block(hidden, memory, visible)
        return hidden

    def prefill(self, memory: Tensor, beams: int, length: int) -> tuple[Any, Any]:
        heads = self.config.heads
        empty = ops.zeros((ops.shape(memory)[0], beams, 2 * heads, length, self.config.width // heads), memory.dtype)
        return [block.to_memory.read(memory) for block in self.decoder], [empty for _ in self.decoder]

    def step(self, context: Any, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        hidden = self.words(tokens) + self.places(position)
        new_cache = []
        for block, keys_values, block_cache in zip(self.decoder, context, cache, strict=True):
            hidden, block_cache = block.step(hidden, keys_values, block_cache, position)
            new_cache.append(block_cache)
        return self.logits(hidden), new_cache
