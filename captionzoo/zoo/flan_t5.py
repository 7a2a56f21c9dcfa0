"""Flan-T5 (Chung et al., 2022): an encoder reads the prompt, and a decoder attends to it."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import keras
from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.language_model import (
    LanguageConfig,
    LanguageModel,
    Prompt,
    Seen,
    as_bias,
    belong_together,
    offsets_and_earlier,
)
from captionzoo.zoo.presets import writer_presets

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


@keras.saving.register_keras_serializable("captionzoo")
class FlanT5(LanguageModel):
    Config = FlanT5Config
    presets: ClassVar = writer_presets(*(f"google/flan-t5-{size}" for size in ("small", "base", "large")))

    def encode(self, inputs: Batch) -> Prompt:
        positions, layers = inputs["prompt_positions"], range(self.config.depth)
        offsets, _ = offsets_and_earlier(positions, None)
        bias = _bias(inputs["encoder.offset_bias"], offsets, belong_together(positions, positions))
        hidden = self.embed(inputs, inputs["prompt"][:, None])
        for layer in layers:
            hidden, _ = self._attend_within(inputs, f"encoder.{layer}", hidden, bias, None, positions)
            hidden = self.feed_forward(inputs, f"encoder.{layer}", hidden, _gelu)
        memory = self.normalize(hidden, inputs["memory.norm"])
        keys_values = [self.heads(inputs, f"across.{layer}.key_value", memory)[:, 0] for layer in layers]
        return Prompt(inputs, [ops.cast(each, self.compute_dtype) for each in keys_values], positions)

    def continue_text(
        self, prompt: Prompt, tokens: Tensor, positions: Tensor, cache: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        frozen, new_cache = prompt.frozen, []
        bias = _bias(frozen["decoder.offset_bias"], *offsets_and_earlier(positions, cache))
        prompt_bias = as_bias(belong_together(positions, prompt.positions))
        hidden = self.embed(frozen, tokens)
        for layer, keys_values in enumerate(prompt.keys_values):
            earlier = cache[layer] if cache else None
            hidden, own = self._attend_within(frozen, f"decoder.{layer}", hidden, bias, earlier, positions)
            mixed = self.attend(self.heads(frozen, f"across.{layer}.query", hidden), Seen(keys_values, prompt_bias))
            hidden += self.linear(frozen, f"across.{layer}.mix", mixed)
            hidden = self.feed_forward(frozen, f"decoder.{layer}", hidden, _gelu)
            new_cache.append(own)
        return hidden, new_cache

    def _attend_within(
        self, frozen: Batch, layer: str, hidden: Tensor, bias: Tensor, cache: Tensor | None, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        queries, newest = ops.split(self.heads(frozen, f"{layer}.attend", hidden), [self.config.heads], axis=2)
        own = self.remember(newest, cache, positions)
        return hidden + self.linear(frozen, f"{layer}.mix", self.attend(queries, Seen(own, bias))), own


def _bias(by_offset: Tensor, offsets: Tensor, visible: Tensor) -> Tensor:
    learned = ops.take(ops.cast(by_offset, "float32"), ops.clip(offsets, -REACH, REACH) + REACH, axis=1)
    return learned[:, None] + as_bias(visible)
