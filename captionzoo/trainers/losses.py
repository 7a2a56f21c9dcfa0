"""Losses return sums and a count of real items, so that padding and accumulation cannot skew a mean."""

from typing import NamedTuple, Protocol

from keras import ops

from captionzoo.data_pipeline.vocabulary import PAD, UNKNOWN
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import MASKED


class Sums(NamedTuple):
    """Over a batch. A step minimises the summed `loss` divided by the summed `count`."""

    loss: Tensor
    count: Tensor
    correct: Tensor  # left at 0 in training, where it would cost another pass over the logits
    examples: Tensor

    def stacked(self) -> Tensor:
        """As one float32 vector."""
        return ops.stack([ops.cast(each, "float32") for each in self])


class Loss(Protocol):
    """Of a model's outputs for a batch."""

    def __call__(self, outputs: Tensor, batch: Batch, *, smoothing: float, training: bool) -> Sums: ...


def cross_entropy(
    logits: Tensor, targets: Tensor, real: Tensor, examples: Tensor, *, smoothing: float, training: bool, miss: int = -1
) -> Sums:
    """logits: [..., classes]; `targets` and the booleans `real` and `examples` lack the last axis.

    Guessing the class `miss` never counts as correct.
    """
    classes = logits.shape[-1]
    logits = ops.cast(ops.reshape(logits, (-1, classes)), "float32")
    targets, real = ops.reshape(targets, (-1, 1)), ops.cast(ops.reshape(real, (-1,)), "float32")
    wanted = ops.where(ops.arange(classes) == targets, 1 - smoothing + smoothing / classes, smoothing / classes)
    losses = ops.logsumexp(logits, axis=-1) - ops.sum(wanted * logits, axis=-1)
    correct = (
        0.0 if training else ops.cast((ops.argmax(logits, -1) == targets[:, 0]) & (targets[:, 0] != miss), "float32")
    )
    return Sums(ops.sum(losses * real), ops.sum(real), ops.sum(correct * real), ops.sum(ops.cast(examples, "float32")))


def next_token_loss(outputs: Tensor, batch: Batch, *, smoothing: float, training: bool) -> Sums:
    """Cross-entropy of each next token, over the whole vocabulary or the batch's shortlist."""
    real = batch["targets"] != PAD
    if "shortlist" in batch:
        outputs = ops.cast(outputs, "float32") + batch["shortlist_log_weights"]
    first_tokens = real & (batch["positions"] == 0)
    return cross_entropy(
        outputs, batch["targets"], real, first_tokens, smoothing=smoothing, training=training, miss=UNKNOWN
    )


def label_loss(outputs: Tensor, batch: Batch, *, smoothing: float, training: bool) -> Sums:
    """Cross-entropy of each row's label."""
    weights = batch["row_weights"]  # 0 for the rows that only fill a batch
    return cross_entropy(outputs, batch["labels"], weights, weights > 0, smoothing=smoothing, training=training)


def contrastive_loss(outputs: Tensor, batch: Batch, *, smoothing: float, training: bool) -> Sums:
    """outputs: [pictures, texts]. Each picture must pick its text from the batch, and each text its picture.

    Smoothing would reward the filler rows' columns, so there is none.
    """
    weights = batch["row_weights"]
    logits = ops.where(weights > 0, ops.stack([outputs, ops.transpose(outputs)]), MASKED)
    own, real = (ops.stack([each, each]) for each in (ops.arange(outputs.shape[0], dtype="int32"), weights))
    return cross_entropy(logits, own, real, weights > 0, smoothing=0.0, training=training)
