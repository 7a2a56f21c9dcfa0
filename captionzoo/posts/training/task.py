"""Fine-tuning and evaluating a writer."""

import hashlib
import logging
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import keras
from tqdm import tqdm

from captionzoo.checkpoints.run_folder import BUNDLED, Run
from captionzoo.errors import UsageError, UserError
from captionzoo.inference.chat import DRAFTS
from captionzoo.inference.describers import load_describer, remembering
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.guarantees import faults, finish
from captionzoo.posts.checks.mending import split_closing_hashtags
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.metrics.audit import agreed
from captionzoo.posts.metrics.judges import (
    CORPUS_DIGESTS,
    digests,
    load_judge,
    packed,
    refuse_shared_training_data,
    unpacked,
)
from captionzoo.posts.metrics.measuring import Measured, Measurer, Written
from captionzoo.posts.prompts import hide_links, tuned_messages
from captionzoo.posts.shortlist import no_faults
from captionzoo.posts.training.packed import PackedPairs, Pair
from captionzoo.posts.training.table import Example, even_sample, read_examples, shuffled
from captionzoo.posts.writers import Writer, load_writer
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import open_checkpoint
from captionzoo.pretrained.subwords import Subwords
from captionzoo.runtime.devices import fastest_precision
from captionzoo.trainers.losses import next_token_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.trainers.task import Job, Request, Task, lazily
from captionzoo.zoo.language_model import safe_precision

log = logging.getLogger(__name__)

MAX_VALIDATION = 200  # a pretrained model is slow, and this many posts already hold thousands of tokens
EVALUATED = 50


@dataclass(frozen=True)
class Options:
    """What `--set` can change about a writer's data."""

    selective: bool = True  # prompts leave out absent attributes, or else give them as None
    held_out: float = 0.05  # the share for validation, and for test, where the table gives none
    describer: str = ""  # for rows with a picture, as `post --describer`
    audit: str = ""  # a judge, as `audit --judge`; training posts that it gives another voice are dropped

    def __post_init__(self) -> None:
        if self.held_out >= 0.5:
            raise UsageError("held_out must be below 0.5.")


def plan(request: Request) -> Job:
    """Reads the posts and the checkpoint into a job for the trainer."""
    options = request.options
    training = request.training
    earlier = request.resumed or request.start_from
    named = earlier.description.preprocessing["writer"] if earlier else {"name": request.model_settings["backbone"]}
    checkpoint = open_checkpoint(find_model(**named))
    if checkpoint.model_class is not request.model_class:
        raise UsageError(f"{named['name']} is of another family. Train it as the other writer, or change --backbone.")
    config = checkpoint.config(**request.model_settings)
    if not config.tuned_layers:
        raise UsageError("tuned_layers must be 1 or more.")

    splits = _read(request.data, options, request.reading)
    kept = agreed(splits["train"], load_judge(options.audit)) if options.audit else splits["train"]
    pairs, validation = (
        _tokenize(examples, checkpoint.subwords, options.selective, config.max_tokens)
        for examples in (kept, shuffled(splits["validation"])[:MAX_VALIDATION])
    )
    if not pairs:
        raise UserError(f"{request.data} has no training posts of up to {config.max_tokens} tokens (max_tokens).")
    precision = safe_precision(fastest_precision() if training.precision == "auto" else training.precision)
    seen = _seen(request.start_from) | digests(each.post for each in kept)
    origin = {"data": str(request.data.resolve()), "reading": request.reading, "seen": packed(seen)}
    return Job(
        model_config=config,
        preprocessing={"writer": asdict(checkpoint.files)} | origin,
        data_fingerprint=hashlib.sha256(repr((pairs, validation)).encode()).hexdigest(),
        objective=Supervised(next_token_loss, request.training.label_smoothing),
        training_batches=PackedPairs(pairs, training.batch_size, training.seed),
        validation_batches=PackedPairs(validation, training.batch_size, 0) if validation else None,
        examples="posts",
        constants=checkpoint.weights(keras.DTypePolicy(precision).compute_dtype),
    )


def evaluate(
    run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, sample: int = EVALUATED, **measuring: Any
) -> dict[str, Any]:
    """Measures the posts that the writer gives for a sample of briefs. `measuring` are the arguments of `Measurer`."""
    measurer = measurer_for([run], measuring)
    examples = chosen_briefs(held_out(run, data, split, reading or {}), sample, data, split)
    return {"split": split, "briefs": len(examples)} | measure_run(run, examples, measurer)[1].figures


def measurer_for(runs: list[Run], measuring: dict[str, Any]) -> Measurer:
    """With a judge that may report on these writers."""
    measurer = Measurer(**measuring)
    for run in runs if "voice" in measurer.metrics else ():
        refuse_shared_training_data(measurer.judge, _seen(run), f"those that {run.name} learned from")
        if run.description.options.get("audit") == measurer.judge.name:
            log.warning("This judge chose the posts that %s learned from, so it favours that writer.", run.name)
    return measurer


def held_out(run: Run, data: Path, split: str, reading: dict[str, Any]) -> list[Example]:
    """A table without splits is all test, unless the run was trained on it."""
    stored = run.description.preprocessing
    seen = _seen(run)
    reading = reading or (stored["reading"] if stored.get("data") == str(data.resolve()) else {})
    splits = _read(data, Options(**run.description.options), reading)
    if split != "test":
        return splits[split]
    everything = [each for side in splits.values() for each in side]
    new = {each.post for each in everything if seen.isdisjoint(digests([each.post]))}
    if seen and len(new) == len(everything) and not any(each.split for each in everything):
        return everything
    brands = {each.brand for each in splits["train"]}
    if len(brands) > 1 and (shared := brands & {each.brand for each in splits["test"]}):
        log.warning("%d test brands are in training too, so this says little about new brands.", len(shared))
    return [each for each in splits["test"] if each.post in new]


def chosen_briefs(examples: list[Example], sample: int, data: Path, split: str) -> list[Example]:
    """An even sample, which must not be empty."""
    if sample < 1:
        raise UsageError("The sample must be of 1 brief or more.")
    if not examples:
        raise UserError(f"{data} has no unseen posts in its {split} split. Name another with --split.")
    return even_sample(examples, sample)


def measure_run(run: Run, examples: list[Example], measurer: Measurer) -> tuple[list[Written], Measured]:
    """The run's posts for these briefs, and their figures."""
    written, last_resorts = write_posts(load_writer(run.folder), examples)
    measured = measurer.measure(written)
    passing = [sum(not faults(finish(draft, each.brief), each.brief) for draft in each.drafts) for each in written]
    measured.add("drafts_passing", ((count, DRAFTS) for count in passing))
    measured.add("briefs_answered", ((count > 0, 1) for count in passing))
    measured.add("last_resorts", ((each, 1) for each in last_resorts))
    return written, measured


def write_posts(writer: Writer, examples: list[Example]) -> tuple[list[Written], list[bool]]:
    """Each brief's best post, with the first round of drafts; and whether it is a last resort.

    Meaning is not checked: a brief made from a post has only every other word, so any good post says more.
    """
    written = []
    last_resorts = []
    for each in tqdm(examples, "Writing", unit="post", disable=None, leave=False):
        recorder = _Recorder(writer)
        [post] = PostMaker(writer=recorder, meaning=no_faults).answer(each.brief, n=1)
        written.append(Written(each.brief, post.caption, each.post, each.picture, recorder.rounds[0]))
        last_resorts.append(post.last_resort)
    return written, last_resorts


@dataclass
class _Recorder:
    writer: Writer
    rounds: list[list[str]] = field(default_factory=list)

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        self.rounds.append(self.writer.write(brief, count, seed))
        return self.rounds[-1]


def _read(source: Path, options: Options, reading: dict[str, Any]) -> dict[str, list[Example]]:
    describe = remembering(cache(lambda: load_describer(options.describer or None)), options.describer)
    return read_examples(source, options.held_out, describe, **reading)


def _seen(run: Run | None) -> set[bytes]:
    """Digests of the posts that it was trained on."""
    if run and run.folder.parent == BUNDLED:
        return unpacked(CORPUS_DIGESTS.read_text("ascii"))
    return unpacked(run.description.preprocessing.get("seen", "")) if run else set()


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


TASK = Task(
    "post",
    Options,
    plan,
    evaluate,
    compare=lazily("captionzoo.posts.metrics.comparison:compare_writers"),
    serving=lazily("captionzoo.posts.serving:serving"),
)
