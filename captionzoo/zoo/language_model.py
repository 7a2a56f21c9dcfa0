"""What the pretrained writers share. As with BERT, their weights arrive beside each batch and are never trained.

Hidden vectors are float32 [rows, beams, length, width]. A prompt has one beam, and so has a text in training.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from captionzoo.zoo.contracts import Batch, Generator, Tensor
from captionzoo.zoo.layers import MASKED, project, write_at
from captionzoo.zoo.lora import KernelChange


@dataclass(frozen=True)
class LanguageConfig:
    backbone: str = ""  # a hub name or folder
    rank: int = 8  # 0 changes whole kernels, and wants a tenth of the learning rate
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
    """Something to attend to."""

    keys_values: Tensor  # [rows, beams, 2 * key_heads, length, head_width]; a prompt's has no axis of beams
    bias: Tensor  # broadcasts to [rows, beams, key_heads, group, queries, length]


class Prompt(NamedTuple):
    """The memory: a prompt as each layer of the text will see it."""

    frozen: Batch
    keys_values: list[Tensor]
    positions: Tensor


class LanguageModel(Generator):
    """Its inputs are `prompt` and `prompt_positions`. A row may hold several prompts: the nth text sees the nth."""

    def __init__(self, config: LanguageConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        tuned = config.tuned_projections()
        self.changes = [KernelChange(inputs, outputs, config.rank) for outputs, inputs in tuned.values()]
        self.change_index = {name: index for index, name in enumerate(tuned)}

    @classmethod
    def create(cls, config: Any, precision: str = "float32") -> Self:
        return super().create(config, safe_precision(precision))

    def continue_text(
        self, prompt: Prompt, tokens: Tensor, positions: Tensor, cache: list[Tensor] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Takes tokens [rows, beams, length] at positions [rows, length]; returns hidden vectors and the new cache."""
        raise NotImplementedError

    def score(self, memory: Prompt, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden, _ = self.continue_text(memory, tokens[:, None], positions)
        return self.logits(memory.frozen, hidden)[:, 0]

    def prefill(self, memory: Prompt, beams: int, length: int) -> tuple[Any, Any]:
        rows, heads, _, head_width = ops.shape(memory.keys_values[0])
        return memory, [ops.zeros((rows, beams, heads, length, head_width), self.compute_dtype)] * self.config.depth

    def step(self, context: Prompt, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        hidden, cache = self.continue_text(context, tokens[..., None], ops.reshape(position, (1, 1)), cache)
        return self.logits(context.frozen, hidden)[:, :, 0], cache

    def example_batch(self) -> Batch:
        shapes, text = self.config.weight_shapes(), np.zeros((1, 2), "int32")
        zeros = {shape: ops.zeros(shape, self.compute_dtype) for shape in set(shapes.values())}
        texts = dict.fromkeys(("prompt", "prompt_positions", "tokens", "positions"), text)
        return texts | {name: zeros[shape] for name, shape in shapes.items()}

    def embed(self, frozen: Batch, tokens: Tensor) -> Tensor:
        return ops.cast(ops.take(frozen["words"], tokens, axis=0), "float32")

    def logits(self, frozen: Batch, hidden: Tensor) -> Tensor:
        return self.linear(frozen, "head", hidden) + ops.cast(frozen["head.bias"], "float32")

    def normalize(self, hidden: Tensor, scale: Tensor) -> Tensor:
        spread = ops.mean(ops.square(hidden), axis=-1, keepdims=True)
        return hidden * ops.rsqrt(spread + self.config.epsilon) * ops.cast(scale, "float32")

    def linear(self, frozen: Batch, name: str, inputs: Tensor) -> Tensor:
        if f"{name}.norm" in frozen:
            inputs = self.normalize(inputs, frozen[f"{name}.norm"])
        if callable(frozen[name]):  # a kernel that is stored in its own way, with any change added in
            return frozen[name](inputs)
        inputs = ops.cast(inputs, self.compute_dtype)
        outputs = ops.cast(project(inputs, ops.transpose(frozen[name])), "float32")
        if name in self.change_index:
            outputs += ops.cast(self.changes[self.change_index[name]](inputs), "float32")
        return outputs

    def heads(self, frozen: Batch, name: str, hidden: Tensor) -> Tensor:
        """A projection as [rows, beams, heads, length, head_width]."""
        projected, head_width = self.linear(frozen, name, hidden), self.config.head_width
        split = ops.reshape(projected, (*ops.shape(hidden)[:3], projected.shape[-1] // head_width, head_width))
        return ops.swapaxes(split, 2, 3)

    def feed_forward(self, frozen: Batch, layer: str, hidden: Tensor, activation: Any) -> Tensor:
        gates, values = ops.split(self.linear(frozen, f"{layer}.expand", hidden), 2, axis=-1)
        return hidden + self.linear(frozen, f"{layer}.shrink", activation(gates) * values)

    def remember(self, newest: Tensor, cache: Tensor | None, positions: Tensor) -> Tensor:
        """A text's keys and values so far."""
        newest = ops.cast(newest, self.compute_dtype)
        if cache is None:
            return newest
        return write_at(cache, newest, 3, positions[0, 0], self.updates_cache_in_place)

    def attend(self, queries: Tensor, *seen: Seen) -> Tensor:
        """One softmax over everything seen. Takes split heads and returns them joined."""
        rows, beams, heads, length, head_width = ops.shape(queries)
        key_heads = self.config.key_heads
        grouped = ops.reshape(queries, (rows, beams, key_heads, heads // key_heads, length, head_width))
        grouped = ops.cast(grouped, self.compute_dtype)
        scores, values = [], []
        for keys_values, bias in seen:
            keys, their_values = ops.split(keys_values, 2, axis=-3)
            axes = "rbktd" if len(keys.shape) == 5 else "rktd"
            scores.append(ops.cast(ops.einsum(f"rbkgqd,{axes}->rbkgqt", grouped, keys), "float32") + bias)
            values.append((axes, their_values))
        joined = ops.concatenate(scores, axis=-1)
        shares = ops.softmax(ops.reshape(joined, (-1, ops.shape(joined)[-1])))  # TensorFlow's takes five axes at most
        shares = ops.cast(ops.reshape(shares, ops.shape(joined)), self.compute_dtype)
        mixed, start = [], 0
        for axes, each in values:
            end = start + ops.shape(each)[-2]
            mixed.append(ops.einsum(f"rbkgqt,{axes}->rbqkgd", shares[..., start:end], each))
            start = end
        return ops.reshape(ops.cast(sum(mixed[1:], mixed[0]), "float32"), (rows, beams, length, heads * head_width))


def safe_precision(precision: str) -> str:
    """These models' activations overflow float16."""
    return "float32" if precision == "mixed_float16" else precision


def belong_together(positions: Tensor, other_positions: Tensor) -> Tensor:
    """[rows, length, other length]: whether two tokens are of the same pair. A lone position is of the first."""

    def pair_numbers(each: Tensor) -> Tensor:
        return ops.maximum(ops.cumsum(ops.cast(each == 0, "int32"), axis=1), 1)

    return pair_numbers(positions)[:, :, None] == pair_numbers(other_positions)[:, None]


def offsets_and_earlier(positions: Tensor, cache: list[Tensor] | None) -> tuple[Tensor, Tensor]:
    """How far each key lies from each query [queries, keys], and if it is an earlier token of the same text."""
    keys = ops.arange(ops.shape(positions)[1] if cache is None else cache[0].shape[3], dtype="int32")
    offsets = keys - (keys[:, None] if cache is None else positions)
    return offsets, (offsets <= 0) & (-offsets <= positions[:, :, None])


def as_bias(visible: Tensor) -> Tensor:
    return ops.where(visible, 0.0, MASKED)[:, None, None, None]
