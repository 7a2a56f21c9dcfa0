"""The transformer decoder, with its key-value cache, under any encoder."""

from dataclasses import dataclass
from typing import Any

from keras import ops

from captionzoo.zoo.captioner import Captioner, CaptionerConfig
from captionzoo.zoo.contracts import BeamLog, Tensor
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

    def prefill(self, memory: Tensor, beams: int, length: int) -> tuple[Any, BeamLog]:
        inputs, heads = ops.shape(memory)[0], self.config.heads
        values = ops.zeros((inputs, heads, length * beams, self.config.width // heads), memory.dtype)
        entries = [[ops.swapaxes(values, 2, 3), values] for _ in self.decoder]
        log = BeamLog(entries, ops.zeros((inputs, beams, length), "int32"))
        return [block.to_memory.read(memory) for block in self.decoder], log

    def step(self, context: Any, cache: BeamLog, tokens: Tensor, position: Tensor) -> tuple[Tensor, BeamLog]:
        _, beams, length = cache.writers.shape
        places = ops.arange(length)
        writers = ops.where(places == position, ops.arange(beams)[:, None], cache.writers)
        slots = ops.where(places <= position, places * beams + writers, -1)
        hidden, entries = self.words(tokens) + self.places(position), []
        for block, keys_values, past in zip(self.decoder, context, cache.entries, strict=True):
            hidden, past = block.to_text.step(hidden, past, slots, position, self.updates_cache_in_place)
            # An input's beams stand where its words stand in training, so they share one copy of its memory.
            hidden = block.feed_forward(block.to_memory(hidden, keys_values))
            entries.append(past)
        return self.next_logits(hidden), BeamLog(entries, writers)
