"""What the pretrained writers share. As with BERT, their weights arrive beside each batch and are never trained.

Hidden vectors are float32 [rows, length, width]. In a search, the beams stand where a text's tokens do in training.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from captionzoo.zoo.beam_log import BeamLog, empty_log, seeing_own_slot
from captionzoo.zoo.contracts import Batch, Generator, Tensor
from captionzoo.zoo.layers import as_mask, attend, project, split_heads, visible_within_text, write_at
from captionzoo.zoo.lora import LoRA


@dataclass(frozen=True)
class LanguageConfig:
    backbone: str = ""  # a hub name or folder
    rank: int = 8  # 0 tunes whole kernels, and wants a tenth of the learning rate
    tuned_layers: int = 99  # counted from the last; the others need no gradients
    max_tokens: int = 192  # of a prompt, and of a text
    # Set from the backbone.
    vocabulary_size: int = 0
    width: int = 0
    inner_width: int = 0
    depth: int = 0
    heads: int = 0
    key_heads: int = 0  # each serves a group of `heads`
    head_width: int = 0
    epsilon: float = 0.0

    def layer_projections(self, layer: int) -> dict[str, tuple[int, int]]:
        """Each kernel of a layer, by name, as [outputs, inputs]."""
        raise NotImplementedError

    def block_projections(self, block: str) -> dict[str, tuple[int, int]]:
        """Self-attention and a gated feed-forward. Kernels that read the same inputs are joined."""
        return {
            f"{block}.attend": ((self.heads + 2 * self.key_heads) * self.head_width, self.width),
            f"{block}.mix": (self.width, self.heads * self.head_width),
            f"{block}.expand": (2 * self.inner_width, self.width),
            f"{block}.shrink": (self.width, self.inner_width),
        }

    def tuned_projections(self) -> dict[str, tuple[int, int]]:
        layers = range(max(self.depth - self.tuned_layers, 0), self.depth)
        return {name: shape for layer in layers for name, shape in self.layer_projections(layer).items()}

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """A kernel's inputs are first normalised if it has a `.norm`."""
        table = (self.vocabulary_size, self.width)
        kernels = {name: shape for layer in range(self.depth) for name, shape in self.layer_projections(layer).items()}
        normed = ["head", *(name for name in kernels if not name.endswith(("mix", "shrink", "key_value")))]
        shapes: dict[str, tuple[int, ...]] = {"words": table, "head": table, "head.bias": table[:1], **kernels}
        return shapes | {f"{name}.norm": (self.width,) for name in normed}


class Seen(NamedTuple):
    """Tokens that have been read, as those being read now may attend to them."""

    keys_values: list[Tensor]  # two for each layer: [rows, key_heads, length, head_width]
    places: Tensor  # [rows, length]
    mask: Tensor  # [rows, tokens being read, length]


class Prompt(NamedTuple):
    """The memory: a prompt as each layer of the text will see it."""

    frozen: Batch
    keys_values: list[Tensor]
    positions: Tensor

    def seen_from(self, positions: Tensor) -> Seen:
        return Seen(self.keys_values, self.positions, as_mask(belong_together(positions, self.positions)))


class LanguageModel(Generator):
    """Its inputs are `prompt` and `prompt_positions`. A row may hold several prompts: the nth text sees the nth."""

    task = "post"

    def __init__(self, config: LanguageConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        tuned = config.tuned_projections()
        self.changes = [LoRA(inputs, outputs, config.rank) for outputs, inputs in tuned.values()]
        self.adapter_index = {name: index for index, name in enumerate(tuned)}

    @classmethod
    def create(cls, config: Any, precision: str = "float32") -> Self:
        return super().create(config, safe_precision(precision))

    def read(
        self, frozen: Batch, tokens: Tensor, places: Tensor, mask: Tensor, prompt: Seen | None, past: Seen | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Takes tokens [rows, length] with a `mask` among them; returns hidden vectors, and their keys and values."""
        raise NotImplementedError

    def score(self, memory: Prompt, tokens: Tensor, positions: Tensor) -> Tensor:
        mask = as_mask(visible_within_text(positions))
        hidden, _ = self.read(memory.frozen, tokens, positions, mask, memory.seen_from(positions))
        return self.logits(memory.frozen, hidden)

    def prefill(self, memory: Prompt, beams: int, length: int) -> tuple[Any, BeamLog]:
        return memory, empty_log(memory.keys_values, beams, length)

    def step(self, context: Prompt, cache: BeamLog, tokens: Tensor, position: Tensor) -> tuple[Tensor, BeamLog]:
        _, beams, slots = cache.mask.shape
        starts = ops.zeros_like(tokens)
        past = Seen(cache.entries, ops.arange(slots)[None] // beams, cache.mask)
        alone = as_mask(ops.arange(beams) == ops.arange(beams)[:, None]) + ops.cast(starts[..., None], "float32")
        prompt = context.seen_from(starts + 1)  # every beam is of the first pair
        hidden, newest = self.read(context.frozen, tokens, starts + position, alone, prompt, past)
        pairs = zip(cache.entries, newest, strict=True)
        entries = [write_at(old, new, position, self.updates_cache_in_place) for old, new in pairs]
        return self.logits(context.frozen, hidden), BeamLog(entries, seeing_own_slot(cache, position))

    def example_batch(self) -> Batch:
        shapes, text = self.config.weight_shapes(), np.zeros((1, 2), "int32")
        zeros = {shape: ops.zeros(shape, self.compute_dtype) for shape in set(shapes.values())}
        texts = dict.fromkeys(("prompt", "prompt_positions", "tokens", "positions"), text)
        return texts | {name: zeros[shape] for name, shape in shapes.items()}

    def embed(self, frozen: Batch, tokens: Tensor) -> Tensor:
        return ops.cast(ops.take(frozen["words"], tokens, axis=0), "float32")

    def logits(self, frozen: Batch, hidden: Tensor) -> Tensor:
        return self.linear(frozen, "head", hidden)

    def normalize(self, hidden: Tensor, scale: Tensor) -> Tensor:
        spread = ops.mean(ops.square(hidden), axis=-1, keepdims=True)
        return hidden * ops.rsqrt(spread + self.config.epsilon) * ops.cast(scale, "float32")

    def linear(self, frozen: Batch, name: str, inputs: Tensor) -> Tensor:
        if f"{name}.norm" in frozen:
            inputs = self.normalize(inputs, frozen[f"{name}.norm"])
        inputs = ops.cast(inputs, self.compute_dtype)
        outputs = ops.cast(project(inputs, ops.transpose(frozen[name])), "float32")
        if f"{name}.bias" in frozen:
            outputs += ops.cast(frozen[f"{name}.bias"], "float32")
        if name in self.adapter_index:
            outputs += ops.cast(self.changes[self.adapter_index[name]](inputs), "float32")
        return outputs

    def heads(self, frozen: Batch, name: str, hidden: Tensor) -> Tensor:
        """A projection as [rows, heads, length, head_width]."""
        projected = self.linear(frozen, name, hidden)
        return split_heads(projected, projected.shape[-1] // self.config.head_width)

    def feed_forward(self, frozen: Batch, layer: str, hidden: Tensor, activation: Any) -> Tensor:
        gates, values = ops.split(self.linear(frozen, f"{layer}.expand", hidden), 2, axis=-1)
        return hidden + self.linear(frozen, f"{layer}.shrink", activation(gates) * values)

    def mix(
        self,
        frozen: Batch,
        name: str,
        queries: Tensor,
        keys_values: list[list[Tensor]],
        mask: Tensor,
        scale: float | None = None,
    ) -> Tensor:
        """Attends to several keys and values at once, which `mask` covers end to end, and projects the result."""
        keys, values = (ops.concatenate(list(parts), axis=2) for parts in zip(*keys_values, strict=True))
        mixed = attend(ops.cast(queries, self.compute_dtype), keys, values, mask, scale)
        return self.linear(frozen, f"{name}.mix", mixed)


def of_layer(seen: list[Seen], layer: int) -> list[list[Tensor]]:
    """The keys and values that one layer has of each."""
    return [each.keys_values[2 * layer : 2 * layer + 2] for each in seen]


def safe_precision(precision: str) -> str:
    """These models' activations overflow float16."""
    return "float32" if precision == "mixed_float16" else precision


def belong_together(positions: Tensor, other_positions: Tensor) -> Tensor:
    """[rows, length, other length]: whether two tokens are of the same pair. A lone position is of the first."""

    def pair_numbers(each: Tensor) -> Tensor:
        return ops.maximum(ops.cumsum(ops.cast(each == 0, "int32"), axis=1), 1)

    return pair_numbers(positions)[:, :, None] == pair_numbers(other_positions)[:, None]
