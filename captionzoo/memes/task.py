"""Training and evaluating a meme captioner."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.pairs import Pair, read_pairs
from captionzoo.data_pipeline.readers.word_vectors import read_word_vectors
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.memes import words
from captionzoo.memes.batches import PairBatches
from captionzoo.memes.forms import BREAK, EMOTIONS, PLAIN, recognise_form, split_caption, top_and_bottom
from captionzoo.memes.lexicon import Lexicon
from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.task import Job, Request, Task, lazily

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import ZooModel

log = logging.getLogger(__name__)

SAMPLES = 8


@dataclass(frozen=True)
class Options:
    """The task's own settings."""

    vectors: str = ""  # a file of word vectors such as GloVe's, which stay frozen and are kept in the run
    min_count: int = 4  # how often memes must say a word that their sentences lack, for the model to learn it
    word_dropout: float = 0.15
    all_splits: bool = False  # train on the held-out pairs too, for a model to ship

    def __post_init__(self) -> None:
        if self.min_count < 1 or self.word_dropout >= 1:
            raise UsageError("min_count must be 1 or more, and word_dropout below 1.")


def plan(request: Request) -> Job:
    """Reads the data, and gives the trainer its job."""
    from captionzoo.trainers.losses import next_token_loss
    from captionzoo.trainers.objectives import Supervised

    options = request.options
    splits = _read(request.data, request.reading)
    pairs = [pair for name, split in splits.items() if name == "train" or options.all_splits for pair in split]
    held_out = [] if options.all_splits else splits["validation"]
    if not pairs:
        raise UserError(f'{request.data} has no pairs to train on. Mark some rows "train" in its split column.')

    vectors: dict[str, np.ndarray] = {}
    if earlier := request.resumed or request.start_from:
        if options.vectors and not request.resumed:
            raise UsageError("A fine-tuned run keeps the word vectors that it starts from. Leave out that setting.")
        lexicon = Lexicon.of(earlier)
        vector_width = earlier.description.config["vector_width"]
        lexicon = lexicon if request.resumed else lexicon.grown(pairs, options.min_count)
    else:
        vectors = _read_vectors(options, pairs) if options.vectors else {}
        lexicon = Lexicon.build(pairs, options.min_count, vectors)
        vector_width = len(next(iter(vectors.values()), [0]))
    from_data = {
        "vocabulary_size": len(lexicon.tokens),
        "learned_words": lexicon.learned,
        "known_words": len(lexicon.known),
        "vector_width": vector_width,
        "traits": len(words.TRAITS),
        "emotions": len(EMOTIONS) + 1,
    }
    config = request.model_class.Config(**request.model_settings | from_data)
    if too_long := sum(len(words.split(pair.sentence)) > config.max_words for pair in pairs):
        log.warning("%d sentences are cut at %d words; --set max_words=N keeps more.", too_long, config.max_words)

    def initialize(model: "ZooModel") -> None:
        found = vectors or _read_vectors(options, pairs)
        model.vectors.assign(np.stack([found.get(word, np.zeros(vector_width)) for word in lexicon.known]))

    return Job(
        model_config=config,
        preprocessing=asdict(lexicon),
        data_fingerprint=hashlib.sha256(repr((pairs, held_out)).encode()).hexdigest(),
        objective=Supervised(next_token_loss, request.training.label_smoothing),
        training_batches=PairBatches(pairs, lexicon, config.max_words, request.training, options.word_dropout),
        validation_batches=_plain_batches(held_out, lexicon, config.max_words) if held_out else None,
        examples="pairs",
        initialize=initialize if options.vectors else None,
        sampler=lambda model: _sampler(model, lexicon, held_out or pairs),
    )


def evaluate(run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, **search: Any) -> dict[str, Any]:
    """Memes are compared with their references in the reference's own form, and judged as `meme` would choose them."""
    from captionzoo.memes.captioner import MemeCaptioner
    from captionzoo.trainers.losses import next_token_loss
    from captionzoo.trainers.objectives import LossMeter, Supervised

    pairs = _read(data, reading or {})[split]
    if not pairs:
        raise UserError(f"{data} has no pairs in its {split} split. Name another with --split.")
    if run.description.options["all_splits"]:
        log.warning(
            "%s was trained on every split of its data, so on that data these are not held-out scores.", run.name
        )
    captioner = MemeCaptioner.load(run.folder)
    asked = [(pair.sentence, pair.emotion, pair.form if pair.form in captioner.forms else None) for pair in pairs]
    written = [drafts[0].text for drafts in captioner.drafts(asked, **search)]
    chosen = [captioner.captions(pair.sentence, pair.emotion, **search)[0] for pair in pairs]
    batches = _plain_batches(pairs, captioner.lexicon, captioner.model.config.max_words)
    forced = LossMeter(captioner.model, Supervised(next_token_loss), {}).measure(batches)
    overlap = caption_metrics(written, [[pair.meme] for pair in pairs])
    return {
        "split": split,
        "pairs": len(pairs),
        "exact": float(np.mean([_same(text, pair.meme) for text, pair in zip(written, pairs, strict=True)])),
        "bleu4": overlap["bleu4"],
        "rouge_l": overlap["rouge_l"],
        "same_form": float(np.mean([caption.form == pair.form for caption, pair in zip(chosen, pairs, strict=True)])),
        "last_resort": float(np.mean([caption.last_resort for caption in chosen])),
        "token_accuracy": forced["accuracy"],
        "loss": forced["loss"],
    }


def _read(source: Path, reading: dict[str, Any]) -> dict[str, list[Pair]]:
    if foreign := sorted(reading.keys() - signature(read_pairs).parameters.keys()):
        raise UsageError(f"--{foreign[0].replace('_', '-')} does not apply to a table of sentences and memes.")
    return {name: list(map(_completed, pairs)) for name, pairs in read_pairs(source, **reading).items()}


def _completed(pair: Pair) -> Pair:
    """Gives a meme its break and its form, where the table leaves them out."""
    lines = split_caption(pair.meme)
    meme = BREAK.join(lines if len(lines) > 1 else filter(None, top_and_bottom(pair.meme)))
    return replace(pair, meme=meme, form="-".join(words.split(pair.form)) or recognise_form(meme) or PLAIN)


def _read_vectors(options: Options, pairs: list[Pair]) -> dict[str, np.ndarray]:
    wanted = {word.lower() for pair in pairs for word in words.split(pair.sentence)}
    return read_word_vectors(Path(options.vectors), wanted)


def _plain_batches(pairs: list[Pair], lexicon: Lexicon, max_words: int) -> PairBatches:
    return PairBatches(pairs, lexicon, max_words, TrainingConfig(buckets=1))


def _same(written: str, reference: str) -> bool:
    return [word.lower() for word in words.split(written)] == [word.lower() for word in words.split(reference)]


def _sampler(model: "ZooModel", lexicon: Lexicon, pairs: list[Pair]) -> Callable[[], list[str]]:
    from captionzoo.memes.captioner import MemeCaptioner

    captioner = MemeCaptioner(model, lexicon)
    asked = [(pair.sentence, pair.emotion, None) for pair in pairs[:: -(-len(pairs) // SAMPLES)]]
    return lambda: [
        f"{sentence} -> {drafts[0].text}"
        for (sentence, _, _), drafts in zip(asked, captioner.drafts(asked, beams=1), strict=True)
    ]


TASK = Task("meme", Options, plan, evaluate, serving=lazily("captionzoo.memes.serving:serving"))
