"""Our side of the training and text contests."""

import atexit
import copy
import itertools
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks.speed.contest import Entry
from benchmarks.speed.corpus import spread
from benchmarks.speed.handover import LEARNING_RATE, Batch, Sample
from captionzoo.checkpoints.run_folder import Description, Run
from captionzoo.checkpoints.weights import weight_arrays
from captionzoo.data_pipeline.batching.batches import CaptionBatches
from captionzoo.data_pipeline.batching.loader import Batches, Feed
from captionzoo.data_pipeline.batching.packing import BatchPlan, pack_texts
from captionzoo.runtime.precision import set_precision
from captionzoo.runtime.tuning import tune_process
from captionzoo.trainers.losses import Sums
from captionzoo.trainers.task import Job, Request
from captionzoo.trainers.trainer import Trainer
from captionzoo.training import plan_job
from captionzoo.zoo.registry import architecture

PADDED_BATCH, PADDED_LENGTH = 128, 24  # longer captions, about 1 in 100, are cut
PADDED_STEPS, PACKED_STEPS = 3, 6
WARM_UP_STEPS = 30  # enough to meet every shape


def planned(model: str, data: Path, **settings: Any) -> tuple[Request, Job]:
    """As `train` begins, but a captioner's rows are not cut short, so that whole captions are counted."""
    tune_process()
    if architecture(model).task == "caption":
        settings["row_tokens"] = 0
    return plan_job(model, data, **settings)


def hand_over_captioner(model: str, data: Path, folder: Path, padded_rows: int = PADDED_BATCH, **settings: Any) -> None:
    request, job = planned(model, data, precision="float32", **settings)
    batches, count = job.training_batches, PACKED_STEPS * request.training.accumulate
    epoch = _epoch(batches)
    commonest = statistics.mode(map(_size, epoch))  # one shape, so that a peer compiles once and for exactly that
    samples = {
        "padded": [[_padded_batch(batches, padded_rows, np.random.default_rng(seed))] for seed in range(PADDED_STEPS)],
        "same": _in_steps([batch for batch in epoch if _size(batch) == commonest][:count], request),
        "typical": _in_steps(_typical(epoch, count), request),
    }
    _hand_over(model, request, job, folder, samples)


def hand_over_text_model(model: str, data: Path, folder: Path, steps: int) -> None:
    request, job = planned(model, data, precision="float32")
    batches = _typical(_epoch(job.training_batches), steps * request.training.accumulate)
    _hand_over(model, request, job, folder, {"same": _in_steps(batches, request)})


def training(
    model: str, data: Path, *, environment: Any = (), abreast: bool = True, packed: bool = True, **settings: Any
) -> Entry:
    """What `train` does between validations, input included. Its answer is the examples in a step."""
    os.environ.update(environment)
    request, job = planned(model, data, **settings)
    trainer, examples = Trainer(request, job), []
    if not abreast:
        trainer.replicas[0].abreast = 1
    batches = job.training_batches if packed else _a_row_for_each_caption(job.training_batches, request)
    feed = Feed(batches, 0, None, trainer.cluster.place_batch)
    atexit.register(feed.close)

    def step() -> float:
        examples.append(_examples_of_step(trainer, [next(feed) for _ in range(request.training.accumulate)]))
        return examples[-1]

    return Entry(step, lambda: statistics.mean(examples), WARM_UP_STEPS)


def training_on_same_batches(model: str, data: Path, folder: Path) -> Entry:
    trainer = Trainer(*planned(model, data))
    sample = Sample.load(folder, "same")
    steps = [[trainer.cluster.place_batch(batch) for batch in batches] for batches in sample.steps]
    return Entry(lambda: sum(_examples_of_step(trainer, batches) for batches in steps), warm_up_calls=1)


def eager_training(model: str, data: Path, folder: Path) -> Entry:
    """Our model in a plain float32 loop, on an ordinary loader's batches."""
    import tensorflow as tf

    request, job = plan_job(model, data)
    network, config = request.model_class.create(job.model_config), request.training
    optimizer = keras.optimizers.AdamW(LEARNING_RATE, config.weight_decay, global_clipnorm=config.clip_norm)
    coming = itertools.cycle(Sample.load(folder, "padded").steps)

    def step() -> float:
        [batch] = next(coming)
        with tf.GradientTape() as tape:
            sums = job.objective(network, batch | job.constants, True)
            loss = sums.loss / sums.count
        optimizer.apply(tape.gradient(loss, network.trainable_weights), network.trainable_weights)
        return float(sums.examples)

    return Entry(step, lambda: PADDED_BATCH)


def classifier(folder: Path, precision: str) -> Callable[[Sequence[str]], list[list[float]]]:
    from captionzoo import EmotionClassifier

    set_precision(precision)
    loaded = EmotionClassifier.load(folder)
    return lambda texts: [[found.scores[label] for label in loaded.labels] for found in loaded.classify(texts)]


def meme_writer(folder: Path, precision: str) -> Callable[[Sequence[tuple[str, str, str]]], list[str]]:
    from captionzoo import MemeCaptioner

    set_precision(precision)
    loaded = MemeCaptioner.load(folder)
    return lambda asked: [drafts[0].text for drafts in loaded.drafts(asked)]


def _examples_of_step(trainer: Trainer, batches: list[Batch]) -> float:
    return Sums(*np.asarray(trainer.train_step(batches, LEARNING_RATE)).tolist()).examples


def _hand_over(name: str, request: Request, job: Job, folder: Path, samples: dict[str, list[list[Batch]]]) -> None:
    model, rng = request.model_class.create(job.model_config), np.random.default_rng(0)
    if job.initialize:
        job.initialize(model)
    for weight in model.trainable_weights:  # some start at zero, where a peer's mistake would not show
        weight.assign_add(rng.normal(0, 0.005, weight.shape))
    settings = map(asdict, (job.model_config, request.options, request.training))
    run = Run(folder)
    with run.claimed():
        run.begin(Description(name, "small", "", {}, *settings, job.data_fingerprint, job.preprocessing))
        run.save_best(weight_arrays(model))
    for kind, steps in samples.items():
        Sample(steps, np.asarray(model(steps[0][0] | job.constants))).save(folder, kind)


def _epoch(batches: Batches) -> list[Batch]:
    return [batches.batch(index) for index in range(batches.batches_per_epoch)]


def _size(batch: Batch) -> int:
    return sum(array.size for array in batch.values())


def _typical(epoch: list[Batch], count: int) -> list[Batch]:
    """Each length in the proportion that the epoch has."""
    return spread(sorted(epoch, key=_size), count)


def _in_steps(batches: list[Batch], request: Request) -> list[list[Batch]]:
    size = request.training.accumulate
    return [batches[start : start + size] for start in range(0, len(batches), size)]


def _padded_batch(batches: CaptionBatches, count: int, rng: np.random.Generator) -> Batch:
    """An ordinary loader's batch: (picture, caption) pairs, padded to one length."""
    rows = batches.rows
    chosen = rng.choice(len(rows.lengths), count)
    texts = [[captions[rng.integers(len(captions))]] for captions in map(rows.captions, chosen)]
    pictures = batches.source.varied(rows.pictures[chosen], rows.may_mirror[chosen], rng)
    text = pack_texts(texts, PADDED_LENGTH, PADDED_LENGTH - 1)
    return text | pictures | {"references": text["targets"][:, None]}


def _a_row_for_each_caption(batches: CaptionBatches, request: Request) -> CaptionBatches:
    """With as many captions in a batch as before."""
    rows, counts, config = copy.copy(batches.rows), np.diff(batches.rows.offsets), request.training
    rows.pictures, rows.may_mirror = rows.pictures.repeat(counts), rows.may_mirror.repeat(counts)
    rows.reference_bounds = rows.reference_bounds.repeat(counts, axis=0)
    rows.offsets, rows.lengths = np.arange(counts.sum() + 1), np.minimum(rows.caption_lengths, rows.max_tokens) + 1
    size = config.batch_size * round(counts.mean())
    return replace(batches, rows=rows, plan=BatchPlan(rows.lengths, size, config.buckets, config.seed))
