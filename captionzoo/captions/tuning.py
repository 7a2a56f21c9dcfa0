"""Fine-tuning SmolVLM on pairs. Its tower is frozen, so each picture's vectors are computed once."""

import logging
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from captionzoo.captions.stored_vectors import StoredVectors
from captionzoo.captions.task import evaluate
from captionzoo.checkpoints.rereading import as_first_read
from captionzoo.checkpoints.trained_on import keep_record
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, pack_texts
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.preparing.cached import BACKBONE_THUMBNAIL, open_data, path_key
from captionzoo.errors import UsageError, UserError
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.smolvlm import PictureSubwords, SmolVlmCheckpoint
from captionzoo.trainers.task import Job, Request, Task, lazily

log = logging.getLogger(__name__)

MAX_VALIDATION = 48  # captions; a pretrained model is slow
LENGTH_ROOM = 1.25  # a new caption may be longer than any that was learned


@dataclass(frozen=True)
class Options:
    """Its settings are all the model's or the trainer's."""


@dataclass(frozen=True)
class AnswerBatches:
    """Each row is the prompt with one picture in it, and one caption as the answer."""

    prompt: list[int]
    pairs: list[tuple[int, list[int]]]  # a picture's index, and a caption's tokens
    vectors: StoredVectors
    plan: BatchPlan

    @property
    def batches_per_epoch(self) -> int:
        """Every pair comes once in so many."""
        return self.plan.batches_per_epoch

    def batch(self, index: int) -> dict[str, np.ndarray]:
        """A pure function of the index."""
        rows, length = self.plan.at(index)
        prompts = np.tile(np.array(self.prompt, "int32"), (len(rows), 1))
        texts = [[] if row == NO_ROW else [self.pairs[row][1]] for row in rows]
        return pack_texts(texts, length, length) | {
            "prompt": prompts,
            "prompt_positions": np.indices(prompts.shape, "int32")[1],
            "pictures": self.vectors.plain([self.pairs[row][0] for row in rows]),
        }


def plan(request: Request) -> Job:
    """The captions are read by the model's own tokenizer, which keeps case, emoji and any script."""
    import keras

    from captionzoo.runtime.devices import fastest_precision
    from captionzoo.trainers.losses import next_token_loss
    from captionzoo.trainers.objectives import Supervised
    from captionzoo.zoo.language_model import safe_precision

    training, earlier = request.training, request.resumed or request.start_from
    if not request.model_class.Config(**request.model_settings).tuned_layers:
        raise UsageError("tuned_layers must be 1 or more. To start from the default captioner, leave out --from.")
    data = as_first_read(
        request.resumed, lambda reading: open_data(request.data, reading, BACKBONE_THUMBNAIL), request.reading
    )
    named = earlier.description.preprocessing["describer"] if earlier else {"name": request.model_settings["backbone"]}
    checkpoint = SmolVlmCheckpoint(find_model(**named))
    config: Any = checkpoint.config(**request.model_settings)
    subwords = PictureSubwords(checkpoint.files)
    prompt = subwords.question(config.prompt, config.picture_vectors)

    def batches(pairs: list[tuple[int, list[int]]], seed: int) -> AnswerBatches:
        vectors = StoredVectors.of(checkpoint, data, sorted({picture for picture, _ in pairs}))
        lengths = np.array([len(tokens) + 1 for _, tokens in pairs])
        return AnswerBatches(prompt, pairs, vectors, BatchPlan(lengths, training.batch_size, 1, seed))

    lessons, validation = (_pairs(data, split, subwords, config.max_tokens) for split in ("train", "validation"))
    if not lessons:
        raise UserError(f"{request.data} has no training captions of up to {config.max_tokens} tokens (max_tokens).")
    validation = validation[:: -(-len(validation) // MAX_VALIDATION) or 1]
    precision = safe_precision(fastest_precision() if training.precision == "auto" else training.precision)
    return Job(
        model_config=config,
        preprocessing={
            "data": str(request.data.resolve()),
            "source": path_key(request.data),
            "reading": request.reading,
            "describer": asdict(checkpoint.files),
            "longest_caption": int(max(len(tokens) for _, tokens in lessons) * LENGTH_ROOM) + 1,
        },
        data_fingerprint=data.fingerprint,
        objective=Supervised(next_token_loss, training.label_smoothing),
        training_batches=batches(lessons, training.seed),
        validation_batches=batches(validation, 0) if validation else None,
        examples="captions",
        constants=checkpoint.weights(keras.DTypePolicy(precision).compute_dtype),
        keep_record=partial(keep_record, data=data, parent=request.start_from),
    )


def _pairs(data: PreparedData, split: str, subwords: PictureSubwords, max_tokens: int) -> list[tuple[int, list[int]]]:
    by_picture = zip(data.split(split).pictures.tolist(), data.split(split).references(), strict=True)
    pairs = [(picture, subwords.answer(caption)) for picture, captions in by_picture for caption in captions]
    fitting = [pair for pair in pairs if len(pair[1]) <= max_tokens]
    if too_long := len(pairs) - len(fitting):
        log.warning("%d captions of over %d tokens are left out; --set max_tokens=N keeps more.", too_long, max_tokens)
    return fitting


TASK = Task(
    "caption",
    Options,
    plan,
    evaluate,
    compare=lazily("captionzoo.captions.comparison:compare"),
    serving=lazily("captionzoo.captions.serving:tuned_serving"),
)
