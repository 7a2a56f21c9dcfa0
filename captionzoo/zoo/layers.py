"""The pre-norm residual blocks that transformers here are made of."""

import math
from itertools import zip_longest
from typing import Any

import keras
from keras import ops

from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.hashing import as_uniform, scramble

MASKED = -3e4  # far below any score, and still finite in float16


def small_normal() -> keras.initializers.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)


class LayerNormalization(keras.layers.LayerNormalization):
    """Keras's, in half the kernels."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(normalize(inputs, self.gamma, self.beta, self.epsilon), self.compute_dtype)


def normalize(inputs: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    """Layer normalization, in float32."""
    wide = ops.cast(inputs, "float32")
    centred = wide - ops.mean(wide, axis=-1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + epsilon) * scale + shift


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


def write_at(entries: Tensor, newest: Tensor, position: Tensor, in_place: bool) -> Tensor:
    """Entries [inputs, heads, slots, head_width] are a row of blocks of `newest`'s size. Replaces one of them."""
    size = newest.shape[2]
    if in_place:
        return ops.slice_update(entries, ops.stack([0, 0, position * size, 0]), newest)
    here = ops.arange(entries.shape[2])[:, None] // size == position
    return ops.where(here, ops.tile(newest, (1, 1, entries.shape[2] // size, 1)), entries)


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
        self.built = True

    def call(self, tokens: Tensor) -> Tensor:
        return ops.cast(ops.take(self.table, tokens, axis=0), self.compute_dtype)

    def logits(self, hidden: Tensor, shortlist: Tensor | None = None) -> Tensor:
        rows = ops.cast(self.table, self.compute_dtype) if shortlist is None else self(shortlist)
        return project(hidden, ops.transpose(rows))


def split_heads(joined: Tensor, heads: int) -> Tensor:
    """[rows, length, width] to [rows, heads, length, width / heads]."""
    rows, length, width = ops.shape(joined)
    return ops.transpose(ops.reshape(joined, (rows, length, heads, width // heads)), (0, 2, 1, 3))


def visible_within_text(positions: Tensor) -> Tensor:
    """[rows, length, length]: a token sees itself and the earlier tokens of its own text."""
    index = ops.arange(ops.shape(positions)[1])
    distance = index[:, None] - index[None, :]
    return (distance >= 0) & (distance <= positions[:, :, None])


def as_mask(visible: Tensor) -> Tensor:
    """What attention adds to its scores."""
    return ops.where(visible, 0.0, MASKED)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """Takes split heads and returns them joined. `mask` is added to the scores [rows, heads, queries, keys].

    With fewer heads of keys than of queries, each serves a group.
    """
    rows, heads, length, head_width = ops.shape(queries)
    queries *= head_width**-0.5 if scale is None else scale
    if (group := heads // keys.shape[1]) > 1:
        queries = ops.reshape(queries, (rows, keys.shape[1], group * length, head_width))
        if mask is not None:
            mask = ops.concatenate([mask] * group, axis=2)  # the converter mistakes a `tile` here for broadcasting
    scores = ops.matmul(queries, ops.swapaxes(keys, 2, 3))
    if mask is not None:
        scores += ops.cast(mask, scores.dtype)
    mixed = ops.reshape(ops.matmul(ops.softmax(scores), values), (rows, heads, length, head_width))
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

    def call(self, hidden: Tensor, mask: Tensor | None = None) -> Tensor:
        queries, keys, values = self._project(hidden)
        return self.add(hidden, attend(queries, keys, values, mask))

    def step(
        self, hidden: Tensor, entries: list[Tensor], mask: Tensor, position: Tensor, in_place: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Takes hidden [inputs, beams, width], and the keys and values of a BeamLog, which it returns updated."""
        query, *newest = self._project(hidden)
        keys, values = (write_at(past, new, position, in_place) for past, new in zip(entries, newest, strict=True))
        return self.add(hidden, attend(query, keys, values, mask)), [keys, values]

    def _project(self, hidden: Tensor) -> list[Tensor]:
        return ops.split(split_heads(self.query_key_value(self.norm(hidden)), 3 * self.heads), 3, 1)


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
