"""The transformer decoder, with its key-value cache, under any encoder."""

from dataclasses import dataclass
from typing import Any

from captionzoo.zoo.beam_log import BeamLog, empty_log, seeing_own_slot
from captionzoo.zoo.captioner import Captioner, CaptionerConfig
from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.layers import (
    Composite,
    CrossAttention,
    FeedForward,
    SelfAttention,
    TiedEmbedding,
    as_mask,
    visible_within_text,
)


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

    def call(self, hidden: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        return self.feed_forward(self.to_memory(self.to_text(hidden, mask), self.to_memory.read(memory)))


class TransformerCaptioner(Captioner):
    """Subclasses add `encode`, which returns memory [pictures, vectors, width]."""

    def __init__(self, config: TransformerConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.places = TiedEmbedding(config.max_tokens + 1, config.width)
        self.decoder = [DecoderBlock(config) for _ in range(config.decoder_layers)]

    def decode(self, memory: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden = self.words(tokens) + self.places(positions)
        mask = as_mask(visible_within_text(positions)[:, None])
        for block in self.decoder:
            hidden = block(hidden, memory, mask)
        return hidden

    def prefill(self, memory: Tensor, beams: int, length: int) -> tuple[Any, BeamLog]:
        context = [block.to_memory.read(memory) for block in self.decoder]
        return context, empty_log([each for keys_values in context for each in keys_values], beams, length)

    def step(self, context: Any, cache: BeamLog, tokens: Tensor, position: Tensor) -> tuple[Tensor, BeamLog]:
        mask = seeing_own_slot(cache, position)
        hidden = self.words(tokens) + self.places(position)
        entries: list[Tensor] = []
        for block, keys_values in zip(self.decoder, context, strict=True):
            past = cache.entries[len(entries) : len(entries) + 2]
            hidden, past = block.to_text.step(hidden, past, mask[:, None], position, self.updates_cache_in_place)
            # An input's beams stand where its words stand in training, so they share one copy of its memory.
            hidden = block.feed_forward(block.to_memory(hidden, keys_values))
            entries += past
        return self.logits(hidden), BeamLog(entries, mask)
