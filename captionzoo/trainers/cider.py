"""CIDEr-D (Vedantam et al., 2015) on tensors of tokens, so that it can be a reward inside a compiled step.

An n-gram is known by a 32-bit hash. A text is its tokens followed by PAD, and a text of PAD alone is absent.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.hashing import scramble

ORDERS = 4
LENGTH_SIGMA = 6.0
NO_NGRAM = 0


class IdfTable(NamedTuple):
    """Sorted hashes of n-grams, and their inverse document frequencies. The last entry stands for all others."""

    hashes: Tensor
    idf: Tensor


def idf_table(references: np.ndarray) -> IdfTable:
    """Counts the pictures that each n-gram is said of, in references [pictures, texts, length]."""
    once_a_picture = [np.unique(each) for each in ops.convert_to_numpy(_ngrams(ops.convert_to_tensor(references)))]
    hashes, pictures = np.unique(np.concatenate(once_a_picture), return_counts=True)
    shared = pictures > 1  # an n-gram of one picture weighs as much as one never seen
    return IdfTable(
        np.append(hashes[shared], np.iinfo("int32").max).astype("int32"),
        np.log(len(references) / np.append(pictures[shared], 1)).astype("float32"),
    )


def cider_d(captions: Tensor, references: Tensor, table: IdfTable) -> Tensor:
    """Scores captions [pictures, samples, length] against references [pictures, texts, length], from 0 to 10."""
    written = _ngrams(captions)[:, :, None]
    wanted = _ngrams(references)[:, None]
    written_weights = ops.square(_idf(written, table))
    wanted_weights = ops.square(_idf(wanted, table))
    in_caption = _occurrences(written, written)
    in_reference = _occurrences(ops.repeat(written, references.shape[1], axis=2), wanted)

    # Sums run over places, where an n-gram comes as often as it occurs.
    overlap = ops.sum(ops.minimum(in_caption, in_reference) * in_reference / in_caption * written_weights, axis=-1)
    written_norm = ops.sum(in_caption * written_weights, axis=-1)
    wanted_norm = ops.sum(_occurrences(wanted, wanted) * wanted_weights, axis=-1)
    similarity = ops.mean(overlap * ops.rsqrt(ops.maximum(written_norm * wanted_norm, 1e-12)), axis=-1)

    caption_lengths = ops.sum(ops.cast(captions != PAD, "float32"), axis=-1)
    reference_lengths = ops.sum(ops.cast(references != PAD, "float32"), axis=-1)
    gaps = ops.maximum(caption_lengths, 1)[:, :, None] - reference_lengths[:, None]
    total = ops.sum(similarity * ops.exp(-ops.square(gaps / LENGTH_SIGMA) / 2), axis=-1)
    reference_count = ops.sum(ops.minimum(reference_lengths, 1), axis=-1, keepdims=True)
    return 10 * total / ops.maximum(reference_count, 1)


def _ngrams(texts: Tensor) -> Tensor:
    """[pictures, texts, ORDERS, length]: the hash of the n-gram that begins at each place."""
    length = texts.shape[-1]
    padded = ops.pad(texts, [[0, 0], [0, 0], [0, ORDERS - 1]], constant_values=PAD)
    hashes = ops.zeros_like(texts)
    orders = []
    for offset in range(ORDERS):
        last = padded[..., offset : offset + length]
        hashes = scramble(hashes + last)
        orders.append(ops.where(last == PAD, NO_NGRAM, hashes))
    return ops.stack(orders, axis=2)


def _occurrences(ngrams: Tensor, among: Tensor) -> Tensor:
    return ops.sum(ops.cast(ngrams[..., None] == among[..., None, :], "float32"), axis=-1)


def _idf(ngrams: Tensor, table: IdfTable) -> Tensor:
    # A binary search. TensorFlow's searchsorted, under XLA, compares every value with the whole table.
    last = table.hashes.shape[0] - 1
    place = ops.zeros_like(ngrams)
    for bit in reversed(range(last.bit_length())):
        ahead = ops.minimum(place + 2**bit, last)
        place = ops.where(ops.take(table.hashes, ahead) <= ngrams, ahead, place)
    idf = ops.take(table.idf, ops.where(ops.take(table.hashes, place) == ngrams, place, last))
    return ops.where(ngrams == NO_NGRAM, 0.0, idf)
