"""The pre-norm residual blocks that transformers here are made of."""

from typing import Any

import keras
from keras import ops

from captionzoo.zoo.contracts import Tensor

MASKED = -3e4  # far below any score, and still finite in float16


def small_normal() -> keras.initializers.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)


def layer_norm() -> keras.Layer:
    return keras.layers.LayerNormalization(epsilon=1e-5)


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
        self.dropout = keras.layers.Dropout(dropout)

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
        queries, keys, values = ops.split(split_heads(self.query_key_value(self.norm(hidden)), 3 * self.heads), 3, 1)
        return self.add(hidden, attend(queries, keys, values, visible))

    def step(self, hidden: Tensor, cache: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        # hidden: [inputs, beams, width]; cache: [inputs, beams, 2 * heads, length, head_width], keys before values
        inputs, beams, _, length, head_width = ops.shape(cache)
        parts = ops.reshape(self.query_key_value(self.norm(hidden)), (inputs, beams, 3 * self.heads, 1, head_width))
        query, newest = ops.split(parts, [self.heads], axis=2)
        cache = ops.where(ops.arange(length)[:, None] == position, newest, cache)
        keys, values = ops.split(cache, 2, axis=2)
        # With one query a beam, multiplying and summing beats hundreds of tiny matrix products.
        scores = ops.sum(query * head_width**-0.5 * keys, axis=-1)
        weights = ops.softmax(ops.where(ops.arange(length) <= position, scores, ops.cast(MASKED, scores.dtype)))
        mixed = ops.sum(weights[..., None] * values, axis=-2)
        return self.add(hidden, ops.reshape(mixed, ops.shape(hidden))), cache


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
