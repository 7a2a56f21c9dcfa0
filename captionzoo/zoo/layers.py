"""The pre-norm residual blocks that transformers here are made of."""

import math
from itertools import zip_longest
from typing import Any

import keras
import numpy as np
from keras import ops

from captionzoo.zoo.contracts import GROUP, NO_SUCH_TOKEN, Tensor
from captionzoo.zoo.hashing import as_uniform, scramble

MASKED = -3e4  # far below any score, and still finite in float16
FEW_BEAMS = 12  # up to here, attending to every beam's entries through a mask is faster than gathering one's own


def small_normal() -> keras.initializers.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)


class LayerNormalization(keras.layers.LayerNormalization):
    """Keras's, in half the kernels."""

    def call(self, inputs: Tensor) -> Tensor:
        wide = ops.cast(inputs, "float32")
        centred = wide - ops.mean(wide, axis=-1, keepdims=True)
        normed = centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + self.epsilon)
        return ops.cast(normed * self.gamma + self.beta, self.compute_dtype)


def layer_norm() -> keras.Layer:
    return LayerNormalization(epsilon=1e-5)


class Dropout(keras.layers.Dropout):
    """Keras's, with hashed draws. Under XLA on a CPU, its own take longer than a small model's products."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        shape = [own or size for own, size in zip_longest(self.noise_shape or (), ops.shape(inputs))]
        seed = ops.cast(self.seed_generator.next(), "int32")
        rows = scramble(scramble(scramble(seed[0]) + seed[1]) + ops.arange(math.prod(shape[:-1]), dtype="int32"))
        draws = as_uniform(scramble(rows[:, None] + ops.arange(shape[-1], dtype="int32")))
        return inputs * ops.cast(ops.reshape(draws >= self.rate, shape), inputs.dtype) / (1 - self.rate)


def write_at(cache: Tensor, newest: Tensor, axis: int, position: Tensor, in_place: bool) -> Tensor:
    """Along `axis`, the cache is a row of blocks of `newest`'s size. This replaces the one at `position`."""
    axes, size = range(len(cache.shape)), newest.shape[axis]
    if in_place:
        return ops.slice_update(cache, ops.stack([position * size if each == axis else 0 for each in axes]), newest)
    here = ops.reshape(ops.arange(cache.shape[axis]) // size == position, [-1 if each == axis else 1 for each in axes])
    repeats = [cache.shape[axis] // size if each == axis else 1 for each in axes]
    return ops.where(here, newest if size == 1 else ops.tile(newest, repeats), cache)


def take_rows(rows: Tensor, chosen: Tensor) -> Tensor:
    """[inputs, rows, ...] indexed by [inputs, picks], as one gather of whole rows."""
    inputs, count, *rest = ops.shape(rows)
    return ops.take(ops.reshape(rows, (-1, *rest)), ops.arange(inputs)[:, None] * count + chosen, axis=0)


def project(inputs: Tensor, kernel: Tensor) -> Tensor:
    # As one flat product, because the gradient of a batched one is a product per row and then a sum.
    flat = ops.matmul(ops.reshape(inputs, (-1, inputs.shape[-1])), kernel)
    return ops.reshape(flat, (*ops.shape(inputs)[:-1], kernel.shape[-1]))


class Linear(keras.Layer):
    """A projection without a bias: the norm before it has one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def build(self, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
        self.kernel = self.add_weight((shape[-1], self.width), initializer, name="kernel")

    def call(self, inputs: Tensor) -> Tensor:
        return project(inputs, self.kernel)


class TiedEmbedding(keras.Layer):
    """One table that turns tokens into vectors and vectors into logits."""

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.table = self.add_weight((vocabulary_size, width), small_normal(), name="table", autocast=False)
        self.frozen: Tensor | None = None
        self.built = True

    def freeze(self) -> None:
        """For a table that will not change again. A transposed copy, in whole groups, decodes twice as fast."""
        words, width = self.table.shape
        kernel = np.zeros((width + 1, words + -words % GROUP), "float32")
        kernel[:width, :words] = self.table.numpy().T
        kernel[width, words:] = NO_SUCH_TOKEN  # a bias; added apart, it would cost another pass over the logits
        self.frozen = ops.convert_to_tensor(kernel)

    def call(self, tokens: Tensor) -> Tensor:
        return ops.cast(ops.take(self.table, tokens, axis=0), self.compute_dtype)

    def logits(self, hidden: Tensor, shortlist: Tensor | None = None) -> Tensor:
        rows = ops.cast(self.table, self.compute_dtype) if shortlist is None else self(shortlist)
        return project(hidden, ops.transpose(rows))

    def next_logits(self, hidden: Tensor) -> Tensor:
        if self.frozen is None:
            return self.logits(hidden)
        return project(ops.concatenate([hidden, ops.ones_like(hidden[..., :1])], axis=-1), self.frozen)


def split_heads(joined: Tensor, heads: int) -> Tensor:
    """[rows, length, width] to [rows, heads, length, width / heads]."""
    rows, length, width = ops.shape(joined)
    return ops.transpose(ops.reshape(joined, (rows, length, heads, width // heads)), (0, 2, 1, 3))


def attend(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
    """Takes split heads and returns them joined. `visible` broadcasts to [rows, heads, queries, keys]."""
    rows, heads, length, head_width = ops.shape(queries)
    scores = ops.einsum("rhqd,rhkd->rhqk", queries * head_width**-0.5, keys)
    if visible is not None:
        scores = ops.where(visible, scores, ops.cast(MASKED, scores.dtype))
    mixed = ops.einsum("rhqk,rhkd->rhqd", ops.softmax(scores), values)
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (rows, length, heads * head_width))


class Composite(keras.Layer):
    """A layer whose weights all belong to its sublayers."""

    def build(self, input_shape: Any) -> None:
        """Sublayers build themselves when first called."""


class Residual(Composite):
    """Normalises on the way in, projects on the way out, and adds the result to its input."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm()
        self.out = Linear(width)
        self.dropout = Dropout(dropout)

    def add(self, hidden: Tensor, update: Tensor) -> Tensor:
        return hidden + self.dropout(self.out(update))


class FeedForward(Residual):
    def __init__(self, width: int, expansion: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.expand = Linear(width * expansion)

    def call(self, hidden: Tensor) -> Tensor:
        return self.add(hidden, ops.gelu(self.expand(self.norm(hidden)), approximate=True))


class SelfAttention(Residual):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.heads = heads
        self.query_key_value = Linear(3 * width)

    def call(self, hidden: Tensor, visible: Tensor | None = None) -> Tensor:
        queries, keys, values = self._project(hidden)
        return self.add(hidden, attend(queries, keys, values, visible))

    def step(
        self, hidden: Tensor, entries: list[Tensor], slots: Tensor, position: Tensor, in_place: bool
    ) -> tuple[Tensor, list[Tensor]]:
        # hidden: [inputs, beams, width]; entries: keys [inputs, heads, head_width, length * beams], values transposed
        # slots: [inputs, beams, length], where each beam's own past lies among those; -1 for what is yet to come
        query, key, value = self._project(hidden)
        beams = hidden.shape[1]
        keys = write_at(entries[0], ops.swapaxes(key, 2, 3), 3, position, in_place)
        values = write_at(entries[1], value, 2, position, in_place)
        if beams <= FEW_BEAMS:
            own = ops.repeat(slots, beams, axis=-1) == ops.arange(keys.shape[-1])
            mixed = attend(query, ops.swapaxes(keys, 2, 3), values, own[:, None])
        else:
            own_keys, own_values = _take_slots(ops.swapaxes(keys, 2, 3), slots), _take_slots(values, slots)
            query = ops.reshape(ops.swapaxes(query, 1, 2), (-1, self.heads, 1, query.shape[-1]))
            mixed = attend(query, own_keys, own_values, ops.reshape(slots >= 0, (-1, 1, 1, slots.shape[-1])))
        return self.add(hidden, ops.reshape(mixed, ops.shape(hidden))), [keys, values]

    def _project(self, hidden: Tensor) -> list[Tensor]:
        return ops.split(split_heads(self.query_key_value(self.norm(hidden)), 3 * self.heads), 3, 1)


def _take_slots(entries: Tensor, slots: Tensor) -> Tensor:
    """[inputs, heads, slots, head_width] to [inputs * beams, heads, length, head_width]."""
    inputs, heads, count, head_width = ops.shape(entries)
    starts = ops.reshape(ops.arange(inputs * heads) * count, (inputs, 1, heads, 1))
    taken = ops.take(ops.reshape(entries, (-1, head_width)), starts + ops.maximum(slots, 0)[:, :, None], axis=0)
    return ops.reshape(taken, (-1, heads, slots.shape[-1], head_width))


class CrossAttention(Residual):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.heads = heads
        self.query = Linear(width)
        self.key_value = Linear(2 * width)

    def read(self, memory: Tensor) -> list[Tensor]:
        """Keys and values, made once however often the memory is attended to."""
        return ops.split(split_heads(self.key_value(memory), 2 * self.heads), 2, axis=1)

    def call(self, hidden: Tensor, keys_values: list[Tensor]) -> Tensor:
        return self.add(hidden, attend(split_heads(self.query(self.norm(hidden)), self.heads), *keys_values))


class EncoderBlock(Composite):
    def __init__(self, width: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads, dropout)
        self.feed_forward = FeedForward(width, expansion, dropout)

    def call(self, hidden: Tensor) -> Tensor:
        return self.feed_forward(self.attention(hidden))
