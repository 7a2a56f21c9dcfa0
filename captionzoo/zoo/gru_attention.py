"""Sentence to meme: a GRU encoder, and a GRU decoder with feed-forward attention that can copy.

A token is a word of a small vocabulary or, from `vocabulary_size` on, a place in the sentence. A text's first token
names its form. The decoder's lower GRU asks the attention, and its upper GRU takes the context joined with the input
embedding (as in Wu et al., 2016), so that in training only the recurrences run word by word.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

from captionzoo.data_pipeline.vocabulary import PAD, UNKNOWN
from captionzoo.errors import UsageError
from captionzoo.zoo.contracts import Batch, Generator, Tensor
from captionzoo.zoo.layers import MASKED, Composite, Dropout, Linear, TiedEmbedding, layer_norm, project
from captionzoo.zoo.recurrence import Recurrence, RestartingCell
from captionzoo.zoo.registry import register

NEAR = range(-1, 6)  # the distances from the last copied place that attention tells apart
PADDING_MARGIN = 30.0


@dataclass(frozen=True)
class GruAttentionConfig:
    width: int = 128
    layers: int = 2  # of the encoder
    dropout: float = 0.3
    max_words: int = 32  # of a sentence, and of a meme
    # Set from the data.
    vocabulary_size: int = 0
    learned_words: int = 0  # the sentence words that have an embedding of their own; they come first
    known_words: int = 0  # those, and the words that have only a frozen vector
    vector_width: int = 0
    traits: int = 0
    emotions: int = 0

    def __post_init__(self) -> None:
        if self.width < 2 or self.width % 2 or self.layers < 1 or self.max_words < 4 or self.dropout >= 1:
            raise UsageError("width must be even, layers 1 or more, max_words 4 or more, and dropout below 1.")


class GruCell(RestartingCell):
    gate_count, state_count = 3, 1

    def advance(self, kernel: Tensor, gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        [hidden], (update, reset, candidate) = states, ops.split(gates, 3, axis=-1)
        past_update, past_reset, past_candidate = ops.split(project(hidden, kernel), 3, axis=-1)
        candidate = ops.tanh(candidate + ops.sigmoid(reset + past_reset) * past_candidate)
        return [hidden + ops.sigmoid(update + past_update) * (candidate - hidden)]


class Gru(Composite):
    def __init__(self, units: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm()
        self.dropout = Dropout(dropout)
        self.gates = Linear(3 * units)
        self.rnn = Recurrence(GruCell(units))

    def call(self, inputs: Tensor, goes_on: Tensor, state: Tensor | None = None) -> Tensor:
        """Runs along axis 1 or, given a `state` for each place on that axis, takes one step from each."""
        gates = self.gates(self.dropout(self.norm(inputs)))
        gates = ops.concatenate([gates, ops.cast(goes_on, gates.dtype)[..., None]], axis=-1)
        return self.rnn(gates) if state is None else self.rnn.cell(gates, [state])[0]


class BothWays(Composite):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.onwards, self.backwards = Gru(width // 2, dropout), Gru(width // 2, dropout)

    def call(self, words: Tensor, real: Tensor) -> Tensor:
        # Read backwards, the padding comes first, so the state restarts at the first real word.
        follows_word = ops.pad(ops.flip(real, 1), [(0, 0), (1, 0)])[:, :-1]
        backwards = ops.flip(self.backwards(ops.flip(words, 1), follows_word), 1)
        return words + ops.concatenate([self.onwards(words, real), backwards], axis=-1)


class FeedForwardAttention(Composite):
    """Bahdanau's scores, which also see how each place lies to what has been copied."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query, self.trail, self.out = Linear(width), Linear(width), Linear(width), Linear(1)

    def call(self, queries: Tensor, keys: Tensor, trail: Tensor) -> Tensor:
        # queries: [inputs, queries, width]; keys: [inputs, places, width]; trail: [inputs, queries, places, features]
        hidden = ops.tanh(self.query(queries)[:, :, None] + keys[:, None] + self.trail(trail))
        return 4 * self.out(hidden)[..., 0]  # a sum of tanh is slow to grow sharp


@register("gru-attention")
class GruAttention(Generator):
    """Its inputs are `words` [inputs, places], their `traits`, an `emotion` and, for searching, a `form` or PAD."""

    task = "meme"
    Config = GruAttentionConfig
    _training = {"label_smoothing": 0.0, "precision": "float32", "buckets": 1, "learning_rate": 4e-3}  # noqa: RUF012
    presets = {  # noqa: RUF012
        "tiny": _training | {"width": 32, "layers": 1, "dropout": 0.0, "learning_rate": 1e-2},
        "small": _training | {"averaging": 0, "buckets": 2, "epochs": 24},
        "large": _training | {"width": 384, "layers": 3, "batch_size": 128, "learning_rate": 1e-3, "epochs": 40},
    }

    def __init__(self, config: GruAttentionConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        width, dropout = config.width, config.dropout
        self.vectors = self.add_weight(
            (config.known_words, config.vector_width), "zeros", trainable=False, autocast=False, name="vectors"
        )
        self.words = TiedEmbedding(config.learned_words, width)
        self.emotions = TiedEmbedding(config.emotions, width)
        self.describe = Linear(width)
        self.encoder = [BothWays(width, dropout) for _ in range(config.layers)]
        self.encoder_norm = layer_norm()

        self.tokens = TiedEmbedding(config.vocabulary_size, width)
        self.lower, self.upper = Gru(width, dropout), Gru(width, dropout)
        self.attention, self.pointer = FeedForwardAttention(width // 2), FeedForwardAttention(width // 2)
        self.gist, self.ahead, self.mix = Linear(width), Linear(width), Linear(width)
        self.dropout = Dropout(dropout)
        self.final_norm = layer_norm()

    def example_batch(self) -> Batch:
        ids = np.full((1, 2), UNKNOWN, "int32")
        sentence = {"words": ids, "traits": np.zeros((1, 2, self.config.traits), "float32")}
        return sentence | {"emotion": np.zeros(1, "int32"), "tokens": ids, "positions": ids}

    def encode(self, inputs: Batch) -> dict[str, Tensor]:
        words, real = inputs["words"], inputs["words"] != PAD
        described = [ops.take(self.vectors, words, axis=0), inputs["traits"]]
        states = self.describe(ops.concatenate([ops.cast(part, self.compute_dtype) for part in described], axis=-1))
        learned = self.words(ops.where(words < self.config.learned_words, words, UNKNOWN))
        emotion = self.emotions(inputs["emotion"])[:, None]
        states = states + 8 * learned + 4 * emotion  # tables start far smaller than projections do
        for layer in self.encoder:
            states = layer(states, real)
        states = self.encoder_norm(states) * ops.cast(real, self.compute_dtype)[..., None]
        count = ops.maximum(ops.sum(ops.cast(real, self.compute_dtype), axis=1), 1)[:, None, None]
        return {
            "states": states,
            "real": real[:, None],
            "gist": self.gist(ops.sum(states, axis=1, keepdims=True) / count) + 8 * emotion,
            "attention_keys": self.attention.key(states),
            "pointer_keys": self.pointer.key(states),
            "form": inputs.get("form"),
        }

    def score(self, memory: dict[str, Tensor], tokens: Tensor, positions: Tensor) -> Tensor:
        index = ops.arange(tokens.shape[1])
        own_past = (index <= index[:, None]) & (index >= (index - positions)[..., None])
        return self._decode(memory, tokens, ops.where(own_past, tokens[:, None], PAD), positions > 0)[0]

    def prefill(self, memory: dict[str, Tensor], beams: int, length: int) -> tuple[Any, Any]:
        shape = (ops.shape(memory["states"])[0], beams)
        empty = ops.zeros((*shape, self.config.width), self.compute_dtype)
        return memory, [ops.full((*shape, length), PAD, "int32"), empty, empty]

    def step(self, context: Any, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        written, *states = cache
        written = ops.where(ops.arange(written.shape[-1]) == position, tokens[..., None], written)
        logits, states = self._decode(context, tokens, written, ops.ones_like(tokens), *states)
        if context["form"] is not None:
            logits = _insist_on(ops.where(position == 0, context["form"], PAD)[:, None, None], logits)
        return logits, [written, *states]

    def _decode(
        self,
        memory: dict[str, Tensor],
        tokens: Tensor,
        written: Tensor,
        goes_on: Tensor,
        lower: Tensor | None = None,
        upper: Tensor | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        # tokens: [inputs, queries], a query being a position or a beam; written: [inputs, queries, length], its past
        size, states = self.config.vocabulary_size, memory["states"]
        place = ops.arange(states.shape[1])
        last_copy = ops.argmax(ops.where(written >= size, ops.arange(1, written.shape[-1] + 1), 0), axis=-1)
        distance = place - ops.maximum(ops.take_along_axis(written, last_copy[..., None], axis=-1) - size, -1)
        copied = ops.any(written[..., None] == size + place, axis=2)
        trail = ops.stack([copied, distance > 0, *(distance == near for near in NEAR)], axis=-1)
        trail = ops.cast(trail, self.compute_dtype)

        def read(weights: Tensor) -> Tensor:
            return ops.matmul(ops.cast(weights, self.compute_dtype), states)

        embedding = 16 * self.tokens(ops.where(tokens < size, tokens, PAD)) + read(tokens[..., None] == size + place)
        embedding += memory["gist"] + self.ahead(read(distance == 1))
        lower = self.lower(embedding, goes_on, lower)
        scores = self.attention(lower, memory["attention_keys"], trail)
        context = read(ops.softmax(ops.where(memory["real"], scores, ops.cast(MASKED, scores.dtype))))
        upper = self.upper(ops.concatenate([embedding, context, lower], axis=-1), goes_on, upper)
        hidden = self.final_norm(self.mix(self.dropout(ops.concatenate([upper, lower, context], axis=-1))))

        word_logits = self.tokens.logits(hidden)
        # Finite, and tied to a token that is never right, so that label smoothing stays harmless.
        padding = word_logits[..., PAD, None] - PADDING_MARGIN
        place_logits = ops.where(memory["real"], self.pointer(hidden, memory["pointer_keys"], trail), padding)
        return ops.cast(ops.concatenate([word_logits, place_logits], axis=-1), "float32"), [lower, upper]


def _insist_on(wanted: Tensor, logits: Tensor) -> Tensor:
    """Hands every other token's probability to UNKNOWN, which no search takes, so that `wanted` keeps its own."""
    token = ops.arange(logits.shape[-1])
    others = ops.logsumexp(ops.where(token == wanted, -np.inf, logits), axis=-1, keepdims=True)
    return ops.where((token == wanted) | (wanted == PAD), logits, ops.where(token == UNKNOWN, others, -np.inf))
