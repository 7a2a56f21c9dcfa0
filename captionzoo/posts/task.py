"""Fine-tuning and evaluating a writer."""

import hashlib
import logging
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError, UserError
from captionzoo.hardware import fastest_precision
from captionzoo.posts.describers import load_describer, remembering
from captionzoo.posts.guarantees import faults, finish
from captionzoo.posts.mending import split_closing_hashtags
from captionzoo.posts.packed import PackedPairs, Pair
from captionzoo.posts.prompts import hide_links, tuned_messages
from captionzoo.posts.table import Example, read_examples
from captionzoo.posts.writers import load_writer
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import open_checkpoint
from captionzoo.pretrained.subwords import Subwords
from captionzoo.trainers.job import Job, Request
from captionzoo.trainers.losses import next_token_loss
from captionzoo.zoo.language_model import safe_precision

log = logging.getLogger(__name__)

MAX_VALIDATION = 200  # a pretrained model is slow, and this many posts already hold thousands of tokens
EVALUATED = 50


@dataclass(frozen=True)
class Options:
    selective: bool = True  # prompts leave out absent attributes, or else give them as None
    held_out: float = 0.05  # the share for validation, and for test, where the table gives none
    describer: str = ""  # for rows with a picture, as `post --describer`

    def __post_init__(self) -> None:
        if self.held_out >= 0.5:
            raise UsageError("held_out must be below 0.5.")


def plan(request: Request) -> Job:
    options, training = request.options, request.training
    earlier = request.resumed or request.start_from
    named = earlier.description.preprocessing["writer"] if earlier else {"name": request.model_settings["backbone"]}
    checkpoint = open_checkpoint(find_model(**named))
    if checkpoint.model_class is not request.model_class:
        raise UsageError(f"{named['name']} is of another family. Train it as the other writer, or change --backbone.")
    config = checkpoint.config(**request.model_settings)
    if not config.tuned_layers:
        raise UsageError("tuned_layers must be 1 or more.")

    splits = _read(request.data, options, request.reading)
    pairs, held_out = (
        _tokenize(examples, checkpoint.subwords, options.selective, config.max_tokens)
        for examples in (splits["train"], _sample(splits["validation"], MAX_VALIDATION))
    )
    if not pairs:
        raise UserError(f"{request.data} has no training posts of up to {config.max_tokens} tokens (max_tokens).")
    precision = safe_precision(fastest_precision() if training.precision == "auto" else training.precision)
    return Job(
        model_config=config,
        preprocessing={"writer": asdict(checkpoint.files)},
        data_fingerprint=hashlib.sha256(repr((pairs, held_out)).encode()).hexdigest(),
        loss=next_token_loss,
        training_batches=PackedPairs(pairs, training.batch_size, training.seed),
        validation_batches=PackedPairs(held_out, training.batch_size, 0) if held_out else None,
        examples="posts",
        constants=checkpoint.weights(keras.DTypePolicy(precision).compute_dtype),
    )


def evaluate(run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, **search: Any) -> dict[str, Any]:
    """On a sample of briefs: how many drafts pass the guarantees, and how many briefs get one that does."""
    if search:
        raise UsageError("A writer is evaluated as `post` draws from it, so it takes no decoding options.")
    examples = _sample(_read(data, Options(**run.description.options), reading or {})[split], EVALUATED)
    if not examples:
        raise UserError(f"{data} has no posts in its {split} split. Name another with --split.")
    writer = load_writer(run.folder)
    passing = [
        [not faults(finish(draft, each.brief), each.brief) for draft in writer.write(each.brief, 8, seed=0)]
        for each in examples
    ]
    return {
        "split": split,
        "briefs": len(examples),
        "drafts_passing": float(np.sum([sum(drafts) for drafts in passing]) / (8 * len(passing))),
        "briefs_answered": float(np.mean([any(drafts) for drafts in passing])),
    }


def _read(source: Path, options: Options, reading: dict[str, Any]) -> dict[str, list[Example]]:
    describe = remembering(cache(lambda: load_describer(options.describer or None)), options.describer)
    return read_examples(source, options.held_out, describe, **reading)


def _sample(examples: list[Example], count: int) -> list[Example]:
    return sorted(examples, key=lambda each: hashlib.sha256(each.post.encode()).digest())[:count]


def _tokenize(examples: list[Example], subwords: Subwords, selective: bool, max_tokens: int) -> list[Pair]:
    """Closing hashtags are left to code, which adds them faster and never miscopies one."""
    pairs = []
    for example in examples:
        body, _ = split_closing_hashtags(example.post, example.brief)
        prompt = subwords.prompt(tuned_messages(example.brief, selective))
        pairs.append((prompt, subwords.encode(hide_links(body, example.brief))))
    fitting = [pair for pair in pairs if max(map(len, pair)) <= max_tokens]
    if len(fitting) < len(pairs):
        log.warning("%d posts of over %d tokens are left out; raise max_tokens.", len(pairs) - len(fitting), max_tokens)
    return fitting
