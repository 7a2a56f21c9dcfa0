"""Flan-T5 (Chung et al., 2022): an encoder reads the prompt, and a decoder attends to it."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.language_model import LanguageConfig, LanguageModel, Prompt, Seen, belong_together, of_layer
from captionzoo.zoo.layers import as_mask
from captionzoo.zoo.presets import writer_presets
from captionzoo.zoo.registry import register

REACH = 128  # tokens further apart than this share one bias
_gelu = partial(ops.gelu, approximate=True)


@dataclass(frozen=True)
class FlanT5Config(LanguageConfig):
    def layer_projections(self, layer: int) -> dict[str, tuple[int, int]]:
        joined = self.heads * self.head_width
        across = {"query": (joined, self.width), "key_value": (2 * joined, self.width), "mix": (self.width, joined)}
        return (
            self.block_projections(f"encoder.{layer}")
            | self.block_projections(f"decoder.{layer}")
            | {f"across.{layer}.{name}": shape for name, shape in across.items()}
        )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        biases = {f"{stack}.offset_bias": (self.heads, 2 * REACH + 1) for stack in ("encoder", "decoder")}
        return super().weight_shapes() | biases | {"memory.norm": (self.width,)}


@register("flan-t5")
class FlanT5(LanguageModel):
    Config = FlanT5Config
    presets: ClassVar = writer_presets(*(f"google/flan-t5-{size}" for size in ("small", "base", "large")))

    def encode(self, inputs: Batch) -> Prompt:
        positions = inputs["prompt_positions"]
        mask = as_mask(belong_together(positions, positions))
        mask = mask[:, None] + _offset_bias(inputs["encoder.offset_bias"], positions, [positions])
        hidden = self.embed(inputs, inputs["prompt"])
        for layer in range(self.config.depth):
            hidden, _ = self._attend_within(inputs, f"encoder.{layer}", hidden, mask, [])
            hidden = self.feed_forward(inputs, f"encoder.{layer}", hidden, _gelu)
        memory = self.normalize(hidden, inputs["memory.norm"])
        keys_values = []
        for layer in range(self.config.depth):
            heads = self.heads(inputs, f"across.{layer}.key_value", memory)
            keys_values += ops.split(ops.cast(heads, self.compute_dtype), 2, axis=1)
        return Prompt(inputs, keys_values, positions)

    def read(
        self, frozen: Batch, tokens: Tensor, places: Tensor, mask: Tensor, prompt: Seen | None, past: Seen | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        assert prompt
        seen = [past] if past else []
        mask = ops.concatenate([*(each.mask for each in seen), mask], axis=-1)[:, None]
        mask += _offset_bias(frozen["decoder.offset_bias"], places, [*(each.places for each in seen), places])
        hidden = self.embed(frozen, tokens)
        newest: list[Tensor] = []
        for layer in range(self.config.depth):
            hidden, own = self._attend_within(frozen, f"decoder.{layer}", hidden, mask, of_layer(seen, layer))
            queries = self.heads(frozen, f"across.{layer}.query", hidden)
            hidden += self.mix(frozen, f"across.{layer}", queries, of_layer([prompt], layer), prompt.mask[:, None], 1.0)
            hidden = self.feed_forward(frozen, f"decoder.{layer}", hidden, _gelu)
            newest += own
        return hidden, newest

    def _attend_within(
        self, frozen: Batch, layer: str, hidden: Tensor, mask: Tensor, past: list[list[Tensor]]
    ) -> tuple[Tensor, list[Tensor]]:
        heads = ops.cast(self.heads(frozen, f"{layer}.attend", hidden), self.compute_dtype)
        queries, *own = ops.split(heads, 3, axis=1)
        return hidden + self.mix(frozen, layer, queries, [*past, own], mask, 1.0), own


def _offset_bias(by_offset: Tensor, places: Tensor, key_places: list[Tensor]) -> Tensor:
    """[rows, heads, queries, keys]"""
    offsets = ops.concatenate([each[:, None] - places[..., None] for each in key_places], axis=-1)
    learned = ops.take(ops.cast(by_offset, "float32"), ops.clip(offsets, -REACH, REACH) + REACH, axis=1)
    return ops.swapaxes(learned, 0, 1)
