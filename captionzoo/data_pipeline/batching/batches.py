"""Captioning batches: a row is a picture with its captions end to end, so it is encoded once for all of them."""

import itertools
import re
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from captionzoo.data_pipeline.batching.augment import draw_variations, resize, vary
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, drop_words, pack_texts
from captionzoo.data_pipeline.batching.shortlist import shortlist_targets
from captionzoo.data_pipeline.features import FeatureStore
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.vocabulary import END, PAD, Vocabulary

ROW_PERCENTILE = 98  # a picture with more text than this takes several rows, instead of lengthening everyone's
MAX_ROW_LENGTH = 256
MAX_REFERENCES = 8

# English, then German, Dutch, French, Spanish, Portuguese, Italian, Russian, Chinese and Japanese.
_NAMES_A_SIDE = re.compile(
    r"\b(?:left|right|link(?:s|e[nmrs]?)\b|recht(?:s|e[nmrs]?)\b|gauche|droite?\b|izquierd|derech|esquerd|direit"
    r"|sinistr|destr[ao]\b|[св]?лев|[св]?прав)|clockwise|[左右]",
    re.IGNORECASE,
)


Arrays = dict[str, np.ndarray]


class PictureSource(Protocol):
    """Gives pictures by their indices in the prepared data."""

    def plain(self, indices: np.ndarray) -> np.ndarray:
        """As the model takes them."""

    def varied(self, indices: np.ndarray, may_mirror: np.ndarray, rng: np.random.Generator) -> Arrays:
        """A training batch's `pictures`, or what the device makes them from."""


@dataclass(frozen=True)
class Pixels:
    """Stored pictures, cropped and recoloured with that `strength`."""

    data: PreparedData
    loaded_size: int
    size: int
    strength: float = 0.0

    def plain(self, indices: np.ndarray) -> np.ndarray:
        return np.stack([resize(picture, self.size) for picture in self.load(indices)])

    def varied(self, indices: np.ndarray, may_mirror: np.ndarray, rng: np.random.Generator) -> Arrays:
        if not self.strength:
            return {"pictures": self.plain(indices)}
        each = zip(self.load(indices), *self.variations(may_mirror, rng), strict=True)
        return {"pictures": np.stack([vary(picture, self.size, *variation) for picture, *variation in each])}

    def variations(self, may_mirror: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Each picture's crop, its colour matrix, and whether it is mirrored."""
        mirrored = may_mirror & (rng.random(len(may_mirror)) < 0.5)
        return *draw_variations(len(may_mirror), rng, self.strength), mirrored

    def load(self, indices: np.ndarray) -> np.ndarray:
        """At `loaded_size`."""
        if self.data.picture_size == self.loaded_size:
            return self.data.pixels(indices)
        return np.stack([load_square(picture.path, self.loaded_size) for picture in self.data.pictures(indices)])


@dataclass(frozen=True)
class PixelsForDevice:
    """Makes the same draws as `pixels`, and leaves applying them to the device."""

    pixels: Pixels
    resident: np.ndarray | None  # the indices, ascending, of the pictures that the device holds

    def plain(self, indices: np.ndarray) -> np.ndarray:
        return self.pixels.plain(indices)

    def varied(self, indices: np.ndarray, may_mirror: np.ndarray, rng: np.random.Generator) -> Arrays:
        crops, colours, mirrored = self.pixels.variations(may_mirror, rng)
        drawn = {"crops": crops.astype("float32"), "colours": colours.astype("float32"), "mirrored": mirrored}
        if self.resident is None:
            return drawn | {"pictures": self.pixels.load(indices)}
        return drawn | {"resident_rows": np.searchsorted(self.resident, indices).astype("int32")}


@dataclass(frozen=True)
class Features:
    """A backbone's cached features, one of several `views` of each picture."""

    data: PreparedData
    store: FeatureStore
    views: int = 1
    dropout: float = 0.0

    def plain(self, indices: np.ndarray) -> np.ndarray:
        return self._read(indices, np.zeros_like(indices))

    def varied(self, indices: np.ndarray, may_mirror: np.ndarray, rng: np.random.Generator) -> Arrays:
        views = rng.integers(self.views, size=len(indices))
        features = self._read(indices, np.where(may_mirror, views, views - views % 2))  # odd views are mirrored
        return {"pictures": drop_features(features, self.dropout, rng)}

    def _read(self, indices: np.ndarray, views: np.ndarray) -> np.ndarray:
        return self.store.read([picture.digest for picture in self.data.pictures(indices)], views)


def drop_features(features: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Zeroes that share of float16 features."""
    kept = rng.integers(256, size=features.shape, dtype="uint8") >= round(share * 256)
    return (features.view("uint16") * kept).view("float16")  # as integers, since float16 arithmetic is slow


class CaptionRows:
    """One split as rows. Row `r` has the captions `offsets[r]` to `offsets[r + 1]` of the picture `pictures[r]`."""

    def __init__(self, data: PreparedData, split_name: str, vocabulary: Vocabulary, max_tokens: int) -> None:
        split = data.split(split_name)
        references = split.references()
        self.max_tokens = max_tokens
        self.vocabulary_size = len(vocabulary)
        self._tokens = split.tokens
        self._token_offsets = split.token_offsets
        if vocabulary != data.vocabulary:
            encoded = [vocabulary.encode(text) for text in itertools.chain.from_iterable(references)]
            self._tokens = np.fromiter(itertools.chain.from_iterable(encoded), "int32")
            self._token_offsets = np.cumsum([0, *map(len, encoded)])
        self.caption_lengths = np.diff(self._token_offsets)

        places_before = np.concatenate([[0], np.cumsum(np.minimum(self.caption_lengths, max_tokens) + 1)])
        self.offsets = _row_offsets(split.caption_offsets, places_before)
        self.lengths = np.diff(places_before[self.offsets])
        owners = np.searchsorted(split.caption_offsets, self.offsets[:-1], side="right") - 1
        self.pictures = split.pictures[owners]
        self.reference_bounds = np.stack([split.caption_offsets[owners], split.caption_offsets[owners + 1]], axis=1)
        self._reference_count = min(np.diff(split.caption_offsets).max(initial=0), MAX_REFERENCES)
        self.may_mirror = np.array([not _NAMES_A_SIDE.search(" ".join(texts)) for texts in references])[owners]

    def captions(self, row: int) -> list[list[int]]:
        """The tokens of each of the row's captions."""
        if row == NO_ROW:
            return []
        bounds = self._token_offsets[self.offsets[row] : self.offsets[row + 1] + 1]
        return [self._tokens[start:end].tolist() for start, end in itertools.pairwise(bounds)]

    def references(self, rows: np.ndarray, length: int) -> np.ndarray:
        """[rows, texts, length]: the captions of each row's picture, also those in its other rows, with their ends."""
        references = np.full((len(rows), self._reference_count, length), PAD, "int32")
        for texts, row in zip(references, rows, strict=True):
            captions = () if row == NO_ROW else range(*self.reference_bounds[row])
            for text, caption in zip(texts, captions, strict=False):
                start, end = self._token_offsets[caption : caption + 2]
                tokens = [*self._tokens[start:end].tolist(), END][:length]
                text[: len(tokens)] = tokens
        return references


def _row_offsets(caption_offsets: np.ndarray, places_before: np.ndarray) -> np.ndarray:
    totals = np.diff(places_before[caption_offsets])
    limit = max(min(np.percentile(totals, ROW_PERCENTILE), MAX_ROW_LENGTH), np.diff(places_before).max())
    cuts = []
    for picture in np.flatnonzero(totals > limit):
        start, end = caption_offsets[picture : picture + 2]
        while places_before[end] - places_before[start] > limit:
            start = np.searchsorted(places_before, places_before[start] + limit, side="right") - 1
            cuts.append(start)
    return np.union1d(caption_offsets, cuts).astype(int)


@dataclass(frozen=True)
class CaptionBatches:
    """With a `seed`, pictures and words are varied for training.

    Where the plan's length is too short for a row, its captions are shuffled and what does not fit is left out.
    """

    rows: CaptionRows
    source: PictureSource
    plan: BatchPlan
    seed: int | None = None
    word_dropout: float = 0.0
    sampled_softmax: bool = False
    mixup: float = 0.0
    reference_length: int = 0  # if above 0, a batch has each picture's `references`, and `seeds` to sample with

    @property
    def batches_per_epoch(self) -> int:
        return self.plan.batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        rows, length = self.plan.at(index)
        captions = [self.rows.captions(row) for row in rows]
        if self.seed is None:
            text = pack_texts(captions, length, self.rows.max_tokens)
            return text | {"pictures": self.source.plain(self.rows.pictures[rows])}
        rng = np.random.default_rng([self.seed, index, 1])
        for row, texts in zip(rows, captions, strict=True):
            if texts and self.rows.lengths[row] > length:
                rng.shuffle(texts)
        text = pack_texts(captions, length, self.rows.max_tokens)
        if self.sampled_softmax:
            text |= shortlist_targets(text["targets"], self.rows.vocabulary_size, rng)
        # Batch norm sees the rows that only fill a batch, so they show different pictures.
        shown = np.where(rows == NO_ROW, (index + np.arange(len(rows))) % len(self.rows.pictures), rows)
        pictures = self.source.varied(self.rows.pictures[shown], self.rows.may_mirror[shown], rng)
        batch = text | pictures | {"tokens": drop_words(text["tokens"], self.word_dropout, rng)}
        if self.mixup:
            batch["picture_shares"] = rng.beta(self.mixup + 1, self.mixup, len(rows)).astype("float32")
        if self.reference_length:
            batch["references"] = self.rows.references(rows, self.reference_length)
            batch["seeds"] = rng.integers(2**31, size=len(rows), dtype="int32")
        return batch
