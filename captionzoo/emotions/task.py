"""Training and evaluating a classifier."""

import base64
import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import keras
import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.packing import BatchPlan
from captionzoo.data_pipeline.batching.sentence_batches import SentenceBatches
from captionzoo.data_pipeline.preparing.cached import path_key
from captionzoo.data_pipeline.readers.labelled import DIGEST_BYTES, Example, read_labelled, split_examples
from captionzoo.data_pipeline.readers.word_vectors import read_word_vectors
from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.evaluation.classification import classification_metrics
from captionzoo.inference.classifier import EmotionClassifier
from captionzoo.inference.text_inputs import TextInputs
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.runtime.devices import fastest_precision
from captionzoo.trainers.losses import label_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.trainers.task import Job, Request, Task, lazily
from captionzoo.zoo.contracts import ZooModel
from captionzoo.zoo.frozen_encoder import FrozenEncoder
from captionzoo.zoo.text_encoder import EncoderConfig

log = logging.getLogger(__name__)

MAX_LABELS = 500
MAX_WORDS = 100_000

Initialize = Callable[[ZooModel], None]


@dataclass(frozen=True)
class Options:
    """The task's own settings."""

    labels: str = ""  # with commas between; rows with other labels are left out
    balance: bool = False  # each label counts as much in the loss, however few rows it has
    held_out: float = 0.1  # the share for validation, and for test, where the source gives none
    vectors: str = ""  # a file of word vectors such as GloVe's
    word_dropout: float = 0.1  # for the models that read words

    def __post_init__(self) -> None:
        if self.held_out >= 0.5 or self.word_dropout >= 1:
            raise UsageError("held_out must be below 0.5, and word_dropout below 1.")

    @property
    def chosen_labels(self) -> set[str]:
        """In lower case; empty for all."""
        return {label.strip().casefold() for label in self.labels.split(",")} - {""}


def plan(request: Request) -> Job:
    """Reads the data, and gives the trainer its job."""
    options = request.options
    training = request.training
    earlier_run = request.resumed or request.start_from
    earlier = earlier_run.description.preprocessing if earlier_run else {}
    examples = read_labelled(request.data, **request.reading)
    present = sorted({example.label.casefold() for example in examples})
    if absent := options.chosen_labels.difference(present):
        raise unknown_name("label", min(absent), present[:MAX_LABELS])
    splits = split_examples(_chosen(examples, options), options.held_out)
    learned_from = splits["train"] + splits["validation"]
    labels = _labels(request, splits)
    inputs, initialize = _inputs(request, earlier, splits["train"], len(labels))
    precomputed = issubclass(request.model_class, FrozenEncoder)

    counts = Counter(example.label for example in splits["train"])
    log.info("Training rows: %s.", ", ".join(f"{count:,} {label}" for label, count in counts.most_common()))

    def batches(examples: list[Example], size: int, word_dropout: float = 0.0) -> SentenceBatches:
        rows = inputs.tokenize([example.text for example in examples])
        indices = _label_indices(examples, labels)
        order = BatchPlan(np.array([*map(len, rows)]), size, 1 if precomputed else training.buckets, training.seed)
        weights = _balancing_weights(indices, len(labels)) if options.balance else np.ones(len(labels), "float32")
        features = inputs.frozen_vectors(rows) if precomputed else rows
        return SentenceBatches(features, indices, weights, order, inputs.config.max_tokens, training.seed, word_dropout)

    word_dropout = options.word_dropout if isinstance(inputs.reader, Vocabulary) else 0.0
    training_batches = batches(splits["train"], training.batch_size, word_dropout)
    validation_size = max(8, training.batch_size // 4)  # so that even a few hundred rows make batches to bucket
    if precomputed:
        initialize = methodcaller("standardize_for", training_batches.inputs)
    precision = fastest_precision() if training.precision == "auto" else training.precision
    seen = _seen_digests(earlier) | {example.digest for example in learned_from}
    origin = {"source": path_key(request.data), "reading": request.reading, "labels": labels}
    return Job(
        model_config=inputs.config,
        preprocessing=origin | inputs.to_json() | {"seen": base64.b64encode(b"".join(sorted(seen))).decode()},
        data_fingerprint=hashlib.sha256(json.dumps(learned_from).encode()).hexdigest(),
        objective=Supervised(label_loss, request.training.label_smoothing),
        training_batches=training_batches,
        validation_batches=batches(splits["validation"], validation_size) if splits["validation"] else None,
        examples="sentences",
        constants={} if precomputed else inputs.pretrained_weights(keras.DTypePolicy(precision).compute_dtype),
        initialize=initialize,
    )


def evaluate(run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, **search: Any) -> dict[str, Any]:
    """On test, figures are also given without the rows that repeat one which the run learned from."""
    if search:
        raise UsageError(f"{run.description.model} writes no text, so it takes no decoding options.")
    stored = run.description.preprocessing
    labels = stored["labels"]
    seen = _seen_digests(stored)
    reading = (stored["reading"] if stored.get("source") == path_key(data) else {}) | (reading or {})
    examples = _with_known_labels(_held_out(run, data, split, reading, seen), labels, data)
    truths = _label_indices(examples, labels)
    guesses = EmotionClassifier.load(run.folder).probabilities([example.text for example in examples]).argmax(axis=1)
    figures = {"split": split, "rows": len(examples)} | classification_metrics(truths, guesses, labels)
    if split == "test":
        new = np.array([example.digest not in seen for example in examples])
        figures["repeated_rows"] = int(np.sum(~new))
        if new.any():
            apart = classification_metrics(truths[new], guesses[new], labels)
            figures |= {f"{name}_without_repeats": apart[name] for name in ("accuracy", "macro_f1")}
    return figures


def _held_out(run: Run, data: Path, split: str, reading: dict[str, Any], seen: set[bytes]) -> list[Example]:
    """A table without splits is all test, unless it is the one that was trained on, wherever that now lies."""
    options = Options(**run.description.options)
    examples = _chosen(read_labelled(data, **reading), options)
    trained_on = sum(example.digest in seen for example in examples) > len(examples) / 2
    if split != "test" or trained_on or any(example.split for example in examples):
        examples = split_examples(examples, options.held_out)[split]
    if not examples:
        raise UserError(f"{data} has no rows in its {split} split. Name another with --split, or another table.")
    return examples


def _with_known_labels(examples: list[Example], labels: list[str], data: Path) -> list[Example]:
    known = [example for example, index in zip(examples, _label_indices(examples, labels), strict=True) if index >= 0]
    if others := sorted({example.label for example in examples} - {example.label for example in known}):
        problem = f"{data} has labels that the run does not know ({', '.join(others[:10])})"
        if not known:
            raise UserError(f"{problem}, and none of its own ({', '.join(labels)}). Check --label-column.")
        log.warning("%s; their %d rows are left out.", problem, len(examples) - len(known))
    return known


def _chosen(examples: list[Example], options: Options) -> list[Example]:
    wanted = options.chosen_labels
    return [example for example in examples if not wanted or example.label.casefold() in wanted]


def _labels(request: Request, splits: dict[str, list[Example]]) -> list[str]:
    found = sorted({example.label for example in splits["train"]})
    if len(found) > MAX_LABELS:
        raise UserError(
            f"{request.data} has {len(found):,} labels, and the limit is {MAX_LABELS}. Check --label-column."
        )
    if earlier := request.start_from or request.resumed:
        labels = earlier.description.preprocessing["labels"]
        owner = str(earlier.folder)
    else:
        labels = found
        owner = "its training split"
    if len(labels) < 2 or not found:
        raise UserError(f"{request.data} needs training rows of two labels or more, and has {len(found)}.")
    examples = splits["train"] + splits["validation"]
    if (indices := _label_indices(examples, labels)).min() < 0:
        raise UserError(
            f'{request.data} has the label "{examples[indices.argmin()].label}", which {owner} lacks. '
            f"Leave it out with --set labels={','.join(labels)}, or train a new run on rows of every label."
        )
    return labels


def _label_indices(examples: list[Example], labels: list[str]) -> np.ndarray:
    """-1 for a label that is not listed."""
    index_of = {label.casefold(): index for index, label in enumerate(labels)}
    return np.array([index_of.get(example.label.casefold(), -1) for example in examples], "int32")


def _balancing_weights(indices: np.ndarray, classes: int) -> np.ndarray:
    counts = np.bincount(indices, minlength=classes)
    return (len(indices) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype("float32")


def _inputs(
    request: Request, earlier: dict[str, Any], examples: list[Example], classes: int
) -> tuple[TextInputs, Initialize | None]:
    config = request.model_class.Config(**request.model_settings | {"classes": classes})
    vectors_file = request.options.vectors
    if vectors_file and (request.start_from or isinstance(config, EncoderConfig)):
        raise UsageError("Word vectors are for a new text-cnn or bilstm. Leave out vectors=.")
    if isinstance(config, EncoderConfig):
        encoder = TextEncoder(find_model(**earlier.get("encoder", {"name": config.backbone})), config.max_tokens)
        return TextInputs(replace(config, **encoder.shape()), encoder), None

    vocabulary = Vocabulary.build((example.text for example in examples), coverage=1.0, max_size=MAX_WORDS)
    if earlier:
        known = Vocabulary.from_json(earlier["vocabulary"])
        vocabulary = known if request.resumed else known.grown(vocabulary)
    if not vectors_file:
        return TextInputs(replace(config, vocabulary_size=len(vocabulary)), vocabulary), None

    vectors = read_word_vectors(Path(vectors_file).expanduser(), set(vocabulary.tokens))
    vocabulary = vocabulary if earlier else vocabulary.grown(Vocabulary("words", list(vectors)))
    absent = np.zeros_like(next(iter(vectors.values())))
    table = np.stack([vectors.get(word, absent) for word in vocabulary.tokens])
    config = replace(config, vocabulary_size=len(vocabulary), vector_width=len(absent))
    return TextInputs(config, vocabulary), lambda model: model.words.fixed.assign(table)


def _seen_digests(preprocessing: dict[str, Any]) -> set[bytes]:
    joined = base64.b64decode(preprocessing.get("seen", ""))
    return {joined[start : start + DIGEST_BYTES] for start in range(0, len(joined), DIGEST_BYTES)}


TASK = Task("emotion", Options, plan, evaluate, serving=lazily("captionzoo.emotions.serving:serving"))
