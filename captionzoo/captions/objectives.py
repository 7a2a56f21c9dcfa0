"""What a captioner minimises: the next-token loss with a contrastive one beside it, or minus its CIDEr-D."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import generate
from captionzoo.trainers.cider import IdfTable, cider_d, idf_table
from captionzoo.trainers.losses import Sums, contrastive_loss, cross_entropy, next_token_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.zoo.contracts import Batch, Tensor

CONTRASTIVE_TEMPERATURE = 0.1
SAMPLES = 5
SAMPLING_TEMPERATURE = 0.7
SAMPLED_FROM_BEST = 8


@dataclass(frozen=True)
class NextToken:
    """The next-token loss. In training, each picture's mean cell must also pick its own words out of the batch's.

    That `contrastive` loss teaches the CNN from the first step, long before the decoder has learned to look.
    """

    smoothing: float = 0.0
    contrastive: float = 0.0

    @staticmethod
    def constants(references: np.ndarray, vocabulary_size: int) -> dict[str, np.ndarray]:
        """What it needs beside each batch, from references [pictures, texts, length]."""
        pictures = np.bincount(np.concatenate([np.unique(texts) for texts in references]), minlength=vocabulary_size)
        idf = np.log(len(references) / np.maximum(pictures, 1))
        idf[: UNKNOWN + 1] = 0
        return {"word_idf": idf.astype("float32")}

    def __call__(self, model: Any, batch: Batch, training: bool) -> Sums:
        supervised = Supervised(next_token_loss, self.smoothing)
        batch = _mixed_up(batch)
        if not (training and self.contrastive and "word_idf" in batch and model.grid.built):
            return supervised(model, batch, training)
        grid = model.picture_grid(batch)
        sums = supervised(model, batch | {"grid": grid}, training)

        words = ops.reshape(batch["references"], (grid.shape[0], -1))
        weights = ops.take(batch["word_idf"], words)
        texts = ops.sum(ops.cast(model.words(words), "float32") * weights[..., None], axis=1)
        pictures = ops.mean(ops.cast(grid, "float32"), axis=1)
        similarities = ops.matmul(_unit(pictures), ops.transpose(_unit(texts))) / CONTRASTIVE_TEMPERATURE
        real = {"row_weights": ops.cast(words[:, 0] != PAD, "float32")}
        side = contrastive_loss(similarities, real, smoothing=0.0, training=True)
        return _steered(sums, self.contrastive * side.loss / ops.maximum(side.count, 1))


@dataclass(frozen=True)
class SelfCritical:
    """Self-critical training (Rennie et al., 2017): captions that score above a picture's other samples get likelier.

    The end counts as a word (Luo, 2020), so that stopping at "with a" is not rewarded. The next-token loss stays beside
    the reward, which alone would shrink the model to a handful of safe captions.
    """

    longest_caption: int
    reward_weight: float

    @staticmethod
    def constants(references: np.ndarray, vocabulary_size: int) -> dict[str, np.ndarray]:
        """What it needs beside each batch, from references [pictures, texts, length]."""
        table = idf_table(references)
        return {"ngram_hashes": table.hashes, "ngram_idf": table.idf}

    def __call__(self, model: Any, batch: Batch, training: bool) -> Sums:
        if not training:
            return Supervised(next_token_loss)(model, batch, training)
        samples = self.sample(model, batch)
        rewards = cider_d(samples, batch["references"], IdfTable(batch["ngram_hashes"], batch["ngram_idf"]))
        advantages = rewards - ops.mean(rewards, axis=1, keepdims=True)

        memory = model.encode(batch)
        logits = model.logits(model.decode(memory, batch["tokens"], batch["positions"]), batch.get("shortlist"))
        sums = next_token_loss(logits, batch, smoothing=0.0, training=True)
        tokens, positions, targets, weights = _in_one_row(samples, advantages)
        real = targets != PAD
        logits = model.score(memory, tokens, positions)
        policy = cross_entropy(logits, targets, ops.where(real, weights, 0.0), real, smoothing=0.0, training=True)
        return _steered(sums, self.reward_weight * policy.loss / policy.examples)

    def sample(self, model: Any, batch: Batch) -> Tensor:
        """[pictures, SAMPLES, length]: words, END, then PAD."""
        options = SearchOptions(
            "sample",
            SAMPLES,
            max_length=self.longest_caption,
            temperature=SAMPLING_TEMPERATURE,
            top_k=SAMPLED_FROM_BEST,
        )
        with model.mode(training=False):
            words = generate(model, batch, options, batch["seeds"]).tokens
        lengths = ops.sum(ops.cast(words != PAD, "int32"), axis=-1, keepdims=True)
        return ops.where(ops.arange(words.shape[-1]) == lengths, END, words)


def _in_one_row(samples: Tensor, advantages: Tensor) -> list[Tensor]:
    """Tokens, positions, targets and advantages, with a picture's samples end to end.

    The longest caption is about twice the usual, so the row is cut at two thirds of its room.
    """
    rows, count, length = samples.shape
    tokens = ops.pad(samples[..., :-1], [[0, 0], [0, 0], [1, 0]], constant_values=START)
    parts = [tokens, ops.arange(length), samples, advantages[..., None]]
    room = count * length
    padding_last = ops.argsort(ops.where(ops.reshape(samples, (rows, room)) == PAD, room, 0) + ops.arange(room))
    kept = padding_last[:, : 2 * room // 3]
    flat = (ops.reshape(ops.broadcast_to(part, samples.shape), (rows, room)) for part in parts)
    return [ops.take_along_axis(part, kept, axis=1) for part in flat]


def _mixed_up(batch: Batch) -> Batch:
    """Mixup (Zhang et al., 2018). A picture keeps its captions, which is why its share is drawn to be the larger."""
    if "picture_shares" not in batch:
        return batch
    pictures = ops.cast(batch["pictures"], "float32")
    shares = ops.reshape(batch["picture_shares"], (-1,) + (1,) * (len(pictures.shape) - 1))
    return batch | {"pictures": shares * pictures + (1 - shares) * ops.roll(pictures, 1, axis=0)}


def _steered(sums: Sums, side_loss: Tensor) -> Sums:
    """Adds a mean loss to the gradient only, so that the reported loss stays comparable with validation's."""
    return sums._replace(loss=sums.loss + sums.count * (side_loss - ops.stop_gradient(side_loss)))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-8)
