"""A decoder of Llama's shape, such as SmolLM2. The prompt goes through it once, and all beams share the result."""

from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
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


@dataclass(frozen=True)
class SmolLmConfig(LanguageConfig):
    rotation_base: float = 0.0  # set from the backbone

    def layer_projections(self, layer: int) -> dict[str, tuple[int, int]]:
        return self.block_projections(str(layer))


@keras.saving.register_keras_serializable("captionzoo")
class SmolLm(LanguageModel):
    """Inputs may also hold `pictures` [rows, vectors, width]. In a prompt, the token -1 stands for the first."""

    Config = SmolLmConfig
    presets: ClassVar = writer_presets(*(f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")))

    def encode(self, inputs: Batch) -> Prompt:
        tokens, positions = inputs["prompt"], inputs["prompt_positions"]
        hidden = self.embed(inputs, ops.maximum(tokens, 0))
        if "pictures" in inputs:
            seen = ops.take_along_axis(inputs["pictures"], ops.maximum(-1 - tokens, 0)[..., None], axis=1)
            hidden = ops.where(tokens[..., None] < 0, seen, hidden)
        # Only distances matter to rotations. A prompt counts up to -1, so that every text can start at 0.
        lengths = ops.sum(ops.cast(belong_together(positions, positions), "int32"), axis=-1)
        _, keys_values = self._run(inputs, hidden[:, None], positions, positions - lengths)
        return Prompt(inputs, [each[:, 0] for each in keys_values], positions)

    def continue_text(
        self, prompt: Prompt, tokens: Tensor, positions: Tensor, cache: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        bias = as_bias(belong_together(positions, prompt.positions))
        seen = [Seen(each, bias) for each in prompt.keys_values]
        return self._run(prompt.frozen, self.embed(prompt.frozen, tokens), positions, positions, seen, cache)

    def _run(
        self,
        frozen: Batch,
        hidden: Tensor,
        positions: Tensor,
        places: Tensor,
        prompt: list[Seen] | None = None,
        cache: list[Tensor] | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        config = self.config
        speeds = config.rotation_base ** -np.linspace(0, 1, config.head_width // 2, endpoint=False)
        angles = ops.cast(places, "float32")[:, None, None, :, None] * speeds.astype("float32")
        turn, bias = (ops.cos(angles), ops.sin(angles)), as_bias(offsets_and_earlier(positions, cache)[1])
        new_cache = []
        for layer in range(config.depth):
            before = ([prompt[layer]] if prompt else [], cache[layer] if cache else None)
            hidden, own = self.run_layer(frozen, str(layer), hidden, positions, turn, bias, *before)
            new_cache.append(own)
        return hidden, new_cache

    def run_layer(
        self,
        frozen: Batch,
        layer: str,
        hidden: Tensor,
        positions: Tensor,
        turn: tuple[Tensor, Tensor],
        bias: Tensor,
        prompt: list[Seen],
        cache: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        config, (cosines, sines) = self.config, turn
        parts = self.heads(frozen, f"{layer}.attend", hidden)
        turning, values = ops.split(parts, [config.heads + config.key_heads], axis=2)
        first, second = ops.split(turning, 2, axis=-1)
        turned = ops.concatenate([first * cosines - second * sines, second * cosines + first * sines], axis=-1)
        queries, keys = ops.split(turned, [config.heads], axis=2)
        own = self.remember(ops.concatenate([keys, values], axis=2), cache, positions)
        mixed = self.attend(queries * config.head_width**-0.5, Seen(own, bias), *prompt)
        return self.feed_forward(frozen, layer, hidden + self.linear(frozen, f"{layer}.mix", mixed), ops.silu), own
