"""The bundled captioner: vit-features on frozen SigLIP, from Flickr8k and from text alone.

    python recipes/bundled_captioner.py FLICKR8K RUN PACKED

2,000 steps on two cores of an AMD EPYC (Zen 5), after 9 minutes of feature extraction at 15 pictures a second. The
steps have not been timed on an idle machine. The model card in captionzoo/checkpoints/bundled/caption has the scores.

Flickr8k is mostly people and dogs. To teach everything else, each model-written caption in corpora/scenes gets an
imagined picture: SigLIP's text vector, moved to where picture vectors lie and blurred by as much as they differ.
"""

import logging
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import captionzoo
from captionzoo.captions.task import cider_scorer
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batches import CaptionBatches, CaptionRows, Features, drop_features
from captionzoo.data_pipeline.packing import NO_ROW, BatchPlan, drop_words, pack_texts
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.data_pipeline.shortlist import shortlist_targets
from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.pretrained.backbones import load_text_tower
from captionzoo.trainers.job import Job

BACKBONE = "google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
STEPS = 2000
SETTINGS = {"backbone": BACKBONE, "buckets": 2, "patience": 0}
TEXT_EVERY, TEXT_BATCH_SIZE = 4, 64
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
        pictures, texts = pooled - self.picture_mean, their_texts - self.text_mean
        # One slope for all directions, since a full matrix would know only Flickr8k's subjects.
        self.slope = np.sum(pictures[: len(texts)] * texts) / np.sum(texts**2)
        covariance = pictures.T @ pictures / len(pictures)
        sphere = np.eye(len(covariance), dtype="float32") * covariance.diagonal().mean()
        self.blur = np.linalg.cholesky((covariance + sphere) / 2).T
        self.to_grid = np.linalg.solve(covariance + sphere / 2, pictures.T @ grid / len(pictures))
        self.grid_remainders = grid - pictures @ self.to_grid

    def __call__(self, texts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pictures = self.slope * (texts - self.text_mean) + rng.standard_normal(texts.shape, "float32") @ self.blur
        grid = pictures @ self.to_grid + rng.choice(self.grid_remainders, len(texts))
        return np.hstack([pictures + self.picture_mean, grid]).reshape(len(texts), -1, texts.shape[1]).astype("float16")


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
    imagine = Imagination(unit(real.source.plain(split.pictures)), unit(embed(first_captions)))
    texts = [vocabulary.encode(scene) for scene in scenes]
    plan = BatchPlan(np.array([len(text) + 1 for text in texts]), TEXT_BATCH_SIZE, buckets=1, seed=0)
    return replace(
        job,
        model_config=replace(job.model_config, vocabulary_size=len(vocabulary)),
        preprocessing=preprocessing.to_json(),
        training_batches=WithImaginedPictures(real, real.source.dropout, texts, unit(embed(scenes)), imagine, plan),
        sampler=None,
        scorer=cider_scorer(preprocessing, data, job.validation_batches),
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data, run, packed = sys.argv[1:]
    captionzoo.train("vit-features", data, run, steps=STEPS, settings=SETTINGS, adjust=add_scenes)
    Run(run).pack(packed)
    print(captionzoo.evaluate(packed, data))
