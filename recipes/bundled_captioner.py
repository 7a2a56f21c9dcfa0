"""The bundled captioner: vit-features on frozen SigLIP, from Flickr8k and from text alone.

    python recipes/bundled_captioner.py FLICKR8K RUN PACKED

About 10 CPU-minutes on an AMD EPYC (Zen 5), after 11 minutes on its two cores for the pictures' and texts' vectors.
The model card in captionzoo/checkpoints/bundled/caption has the scores.

Flickr8k is mostly people and dogs. To teach everything else, each model-written caption in corpora/scenes gets an
imagined picture: SigLIP's text vector, moved to where picture vectors lie, and blurred.
"""

import logging
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import captionzoo
from captionzoo.captions.task import cider_scorer
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.batches import CaptionBatches, CaptionRows, Features, drop_features
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, drop_words, pack_texts
from captionzoo.data_pipeline.batching.shortlist import shortlist_targets
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.pretrained.backbones import load_text_tower
from captionzoo.trainers.task import Job
from captionzoo.zoo.contracts import ZooModel

BACKBONE = "google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
STEPS = 2000
SETTINGS = {"backbone": BACKBONE, "buckets": 2, "feature_dropout": 0.2, "patience": 0}
TEXT_EVERY, TEXT_BATCH_SIZE = 3, 64
SUBJECT_DIRECTIONS = 30
SLOPES = (0.3, 0.9)  # how much of a text's vector its imagined picture holds; about 0.3 in real pairs
BLURS = (0.4, 1.0)
MEAN_SHARES = (0.75, 1.0)  # other people's photos hold less of Flickr8k's mean vector
PAIRS_FOR_FITTING = 1000


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype("float32")
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class Imagination:
    """Draws features for a text vector, from a linear model fitted on real pictures."""

    def __init__(self, features: np.ndarray, their_texts: np.ndarray) -> None:
        # features: [pictures, tokens, width]; their_texts: a caption's vector for each of the first pictures
        pooled, grid = features[:, 0], features[:, 1:].reshape(len(features), -1)
        self.picture_mean, self.text_mean = pooled.mean(axis=0), their_texts.mean(axis=0)
        pictures = pooled - self.picture_mean
        covariance = pictures.T @ pictures / len(pictures)
        variances, directions = np.linalg.eigh(covariance)
        # The widest directions are Flickr8k's subjects. Noise along them would teach the model to ignore those.
        self.blur = (directions * np.sqrt(variances.clip(variances.mean() / 4, variances[-SUBJECT_DIRECTIONS]))).T
        ridge = np.eye(len(covariance), dtype="float32") * variances.mean() / 2
        self.to_grid = np.linalg.solve(covariance + ridge, pictures.T @ grid / len(pictures))
        self.grid_remainders = grid - pictures @ self.to_grid

    def __call__(self, texts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        slopes, shares, blurs = (
            np.float32(rng.uniform(*each, (len(texts), 1))) for each in (SLOPES, MEAN_SHARES, BLURS)
        )
        pictures = slopes * (texts - self.text_mean) + blurs * rng.standard_normal(texts.shape, "float32") @ self.blur
        grid = pictures @ self.to_grid + self.grid_remainders[rng.integers(len(self.grid_remainders), size=len(texts))]
        features = np.hstack([pictures + shares * self.picture_mean, grid])
        return features.reshape(len(texts), -1, texts.shape[1]).astype("float16")


@dataclass(frozen=True)
class WithImaginedPictures:
    real: CaptionBatches
    feature_dropout: float
    texts: list[list[int]]
    vectors: np.ndarray
    imagine: Imagination
    plan: BatchPlan

    @property
    def batches_per_epoch(self) -> int:
        return self.real.batches_per_epoch * TEXT_EVERY // (TEXT_EVERY - 1)

    def batch(self, index: int) -> dict[str, np.ndarray]:
        text_batches, turn = divmod(index, TEXT_EVERY)
        if turn < TEXT_EVERY - 1:
            return self.real.batch(index - text_batches)
        rng, (rows, length) = np.random.default_rng(index), self.plan.at(text_batches)
        text = pack_texts([[] if row == NO_ROW else [self.texts[row]] for row in rows], length, length)
        return (text | shortlist_targets(text["targets"], self.real.rows.vocabulary_size, rng)) | {
            "tokens": drop_words(text["tokens"], self.real.word_dropout, rng),
            "pictures": drop_features(self.imagine(self.vectors[rows], rng), self.feature_dropout, rng),
        }


def head_start(model: ZooModel, *sources: tuple[np.ndarray, list[list[int]]]) -> None:
    """Points each word at the vectors that it comes with, and wires the picture's vector through to the logits.

    Each source has vectors and the tokens said of each; the first is of real pictures. From a random start, a few
    mentions of a word are too few to find its direction.
    """
    width, picture_mean = model.config.width, unit(sources[0][0].mean(axis=0))
    vectors = np.concatenate([each - each.mean(axis=0) for each, _ in sources])
    vectors -= np.outer(vectors @ picture_mean, picture_mean)  # which would only add a constant
    basis = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -width:]
    basis = basis @ np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q  # so that all heads share it
    sums, counts = np.zeros(model.words.table.shape), np.ones((model.config.vocabulary_size, 1))
    for vector, tokens in zip(vectors @ basis, (tokens for _, texts in sources for tokens in texts), strict=True):
        sums[tokens] += vector
        counts[tokens] += 1
    model.words.table.assign_add(np.float32(1.5 * sums / counts))
    model.grid.embed_pooled.kernel.assign(1.5 * basis)
    reader = model.decoder[-1].to_memory
    reader.key_value.kernel.assign(np.hstack([reader.key_value.kernel.numpy()[:, :width], np.eye(width)]))
    reader.out.kernel.assign(0.5 * np.eye(width))


def add_scenes(job: Job) -> Job:
    corpus = sorted((Path(__file__).parent / "corpora" / "scenes").glob("*.txt"))
    scenes = [line for path in corpus for line in path.read_text(encoding="utf-8").splitlines()]
    real, preprocessing = job.training_batches, CaptionPreprocessing.from_json(job.preprocessing)
    assert isinstance(real, CaptionBatches) and isinstance(real.source, Features) and preprocessing.backbone
    data, split = real.source.data, real.source.data.split("train")
    vocabulary = preprocessing.vocabulary.grown(Vocabulary.build(scenes))
    preprocessing = replace(preprocessing, vocabulary=vocabulary)
    real = replace(real, rows=CaptionRows(data, "train", vocabulary, real.rows.max_tokens))

    embed = load_text_tower(preprocessing.backbone)
    first_captions = [captions[0] for captions in split.references()[:PAIRS_FOR_FITTING]]
    features, vectors = unit(real.source.plain(split.pictures)), unit(embed(scenes))
    imagine = Imagination(features, unit(embed(first_captions)))
    texts = [vocabulary.encode(scene) for scene in scenes]
    pictures = (features[:, 0].copy(), [vocabulary.encode(" ".join(captions)) for captions in split.references()])
    plan = BatchPlan(np.array([len(text) + 1 for text in texts]), TEXT_BATCH_SIZE, buckets=1, seed=0)
    return replace(
        job,
        model_config=replace(job.model_config, vocabulary_size=len(vocabulary)),
        preprocessing=preprocessing.to_json(),
        training_batches=WithImaginedPictures(real, real.source.dropout, texts, vectors, imagine, plan),
        initialize=lambda model: head_start(model, pictures, (vectors, texts)),
        sampler=None,
        scorer=cider_scorer(preprocessing, data, job.validation_batches),
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    data, run, packed = sys.argv[1:]
    captionzoo.train("vit-features", data, run, steps=STEPS, settings=SETTINGS, adjust=add_scenes)
    Run(run).pack(packed)
    print(captionzoo.evaluate(packed, data))
