"""A decoder of Llama's shape, such as SmolLM2. The prompt goes through it once, and all beams share the result."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from keras import ops

from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.language_model import LanguageConfig, LanguageModel, Prompt, Seen, belong_together, of_layer
from captionzoo.zoo.layers import as_mask, visible_within_text
from captionzoo.zoo.presets import writer_presets
from captionzoo.zoo.registry import register


@dataclass(frozen=True)
class SmolLmConfig(LanguageConfig):
    # Set from the backbone.
    rotation_base: float = 0.0
    rotary_stretch: float = 1.0  # Llama 3 stretches long wavelengths, and those between the next two in part
    longest_unstretched: float = 1.0
    shortest_stretched: float = 2.0
    unrotated_every: int = 0  # SmolLM3 has no rotary embeddings in every fourth layer
    attention_bias: bool = False  # Qwen2
    normed_heads: bool = False  # Qwen3

    def layer_projections(self, layer: int) -> dict[str, tuple[int, int]]:
        return self.block_projections(str(layer))

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = super().weight_shapes()
        for layer in range(self.depth):
            if self.attention_bias:
                shapes[f"{layer}.attend.bias"] = shapes[f"{layer}.attend"][:1]
            if self.normed_heads:
                shapes |= {f"{layer}.{part}.norm": (self.head_width,) for part in ("queries", "keys")}
        return shapes

    def inverse_frequencies(self) -> np.ndarray:
        """Of the rotary embeddings: radians a token, for each pair of a head's features."""
        plain = self.rotation_base ** -np.linspace(0, 1, self.head_width // 2, endpoint=False)
        ends = [2 * np.pi / self.shortest_stretched, 2 * np.pi / self.longest_unstretched]
        return plain * np.interp(plain, ends, [1 / self.rotary_stretch, 1])


@register("smollm")
class SmolLm(LanguageModel):
    """Reads its prompt and its text with the same layers."""

    Config = SmolLmConfig
    presets: ClassVar = writer_presets(*(f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")))

    def encode(self, inputs: Batch) -> Prompt:
        positions = inputs["prompt_positions"]
        # Only distances matter to rotary embeddings. A prompt counts up to -1, so that every text can start at 0.
        lengths = ops.sum(ops.cast(belong_together(positions, positions), "int32"), axis=-1)
        mask = as_mask(visible_within_text(positions))
        _, keys_values = self.read(inputs, inputs["prompt"], positions - lengths, mask, prompt=None)
        return Prompt({name: inputs[name] for name in inputs if name != "pictures"}, keys_values, positions)

    def read(
        self, frozen: Batch, tokens: Tensor, places: Tensor, mask: Tensor, prompt: Seen | None, past: Seen | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        config = self.config
        hidden = self.embed(frozen, tokens)
        seen = [each for each in (prompt, past) if each is not None]
        mask = ops.concatenate([*(each.mask for each in seen), mask], axis=-1)[:, None]
        cosines, sines = self._rotary(places)
        newest: list[Tensor] = []
        for layer in range(config.depth):
            heads = self.heads(frozen, f"{layer}.attend", hidden)
            queries, keys, values = ops.split(heads, [config.heads, config.heads + config.key_heads], axis=1)
            if config.normed_heads:
                queries = self.normalize(queries, frozen[f"{layer}.queries.norm"])
                keys = self.normalize(keys, frozen[f"{layer}.keys.norm"])
            if not config.unrotated_every or (layer + 1) % config.unrotated_every:
                queries, keys = (_rotated(each, cosines, sines) for each in (queries, keys))
            own = [ops.cast(each, self.compute_dtype) for each in (keys, values)]
            hidden += self.mix(frozen, str(layer), queries, [*of_layer(seen, layer), own], mask)
            hidden = self.feed_forward(frozen, str(layer), hidden, ops.silu)
            newest += own
        return hidden, newest

    def _rotary(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Cosines and signed sines [rows, 1, length, head_width]."""
        inverse_frequencies = self.config.inverse_frequencies()
        signed = np.concatenate([-inverse_frequencies, inverse_frequencies]).astype("float32")
        angles = ops.cast(places, "float32")[:, None, :, None] * signed
        return ops.cos(angles), ops.sin(angles)


def _rotated(heads: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = ops.split(heads, 2, axis=-1)
    return heads * cosines + ops.concatenate([second, first], axis=-1) * sines
