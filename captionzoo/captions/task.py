"""Training and evaluating a captioner."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.captions.data import CROP_ROOM, Options, picture_source
from captionzoo.captions.fitting import fitted_settings
from captionzoo.captions.stored_vectors import StoredVectors
from captionzoo.checkpoints.rereading import as_first_read
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.trained_on import keep_record, unseen
from captionzoo.data_pipeline.batching.batches import CaptionBatches, CaptionRows
from captionzoo.data_pipeline.batching.packing import BatchPlan
from captionzoo.data_pipeline.prepared import PreparedData, is_prepared
from captionzoo.data_pipeline.preparing.cached import BACKBONE_THUMBNAIL, open_data, path_key
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.progress import ProgressBar
from captionzoo.trainers.task import Job, Request, Task, lazily

if TYPE_CHECKING:
    from captionzoo.inference.captioner import Captioner
    from captionzoo.zoo.contracts import ZooModel

log = logging.getLogger(__name__)

LENGTH_PERCENTILE = 99.5
SAMPLES = 8
MAX_COUNTED = 20_000  # pictures, for how rare each word and phrase is
MIN_SCORED, MAX_SCORED = 200, 1000  # validation pictures; on fewer, CIDEr is noisier than the loss


def plan(request: Request) -> Job:
    """Reads the data, and gives the trainer its job."""
    from captionzoo.captions.objectives import NextToken, SelfCritical

    options = request.options
    training = request.training
    sketch = request.model_class.Config(**request.model_settings)
    earlier_run = request.resumed or request.start_from
    if training.objective == "cider" and not earlier_run:
        raise UsageError("--objective cider improves a captioner that is trained already. Name its run with --from.")
    earlier = CaptionPreprocessing.from_json(earlier_run.description.preprocessing) if earlier_run else None
    backbone = _backbone(request, earlier)
    size = BACKBONE_THUMBNAIL if backbone else int(sketch.picture_size * CROP_ROOM)
    data = as_first_read(request.resumed, lambda reading: open_data(request.data, reading, size), request.reading)

    if request.resumed and earlier:
        preprocessing = earlier
    else:
        vocabulary = earlier.vocabulary.grown(data.vocabulary) if earlier else data.vocabulary
        loaded_size = backbone.picture_size if backbone else _loaded_size(data, sketch.picture_size)
        lengths = CaptionRows(data, "train", vocabulary, sketch.max_tokens).caption_lengths
        if too_long := int(np.sum(lengths > sketch.max_tokens)):
            log.warning("%d captions are cut at %d tokens; --set max_tokens=N keeps more.", too_long, sketch.max_tokens)
        longest = min(int(np.percentile(lengths, LENGTH_PERCENTILE, method="higher")) + 1, sketch.max_tokens)
        preprocessing = CaptionPreprocessing(vocabulary, loaded_size, backbone, longest)
    from_data: dict[str, Any] = {"vocabulary_size": len(preprocessing.vocabulary)}
    if backbone:
        from_data |= {"source": "backbone", "backbone_grid": backbone.grid, "backbone_width": backbone.width}
    config = request.model_class.Config(**request.model_settings | from_data)

    rows = CaptionRows(data, "train", preprocessing.vocabulary, config.max_tokens)
    source = picture_source(data, "train", preprocessing, config.picture_size, options)
    room = preprocessing.longest_caption + 1
    row_lengths = np.minimum(rows.lengths, max(options.row_tokens, room)) if options.row_tokens else rows.lengths
    batch_plan = BatchPlan(row_lengths, training.batch_size, training.buckets, training.seed)
    batches = CaptionBatches(
        rows, source, batch_plan, training.seed, options.word_dropout, options.sampled_softmax, options.mixup
    )
    objective: NextToken | SelfCritical = NextToken(training.label_smoothing, options.contrastive)
    if training.objective == "cider":
        objective = SelfCritical(preprocessing.longest_caption, options.reward_weight)
    constants = {"fourier": config.fourier()}
    if options.contrastive or training.objective == "cider":
        batches = replace(batches, reference_length=room)
        _, counted = np.unique(rows.pictures, return_index=True)
        references = rows.references(counted[:: len(counted) // MAX_COUNTED + 1], room)
        constants |= objective.constants(references, config.vocabulary_size)
    validation = None
    if len(data.split("validation").pictures):
        validation = held_out_batches(data, "validation", preprocessing, config, training.batch_size)
    origin = {"data": str(request.data.resolve()), "source": path_key(request.data), "reading": request.reading}
    return Job(
        model_config=config,
        preprocessing=origin | preprocessing.to_json(),
        data_fingerprint=data.fingerprint,
        objective=objective,
        training_batches=batches,
        validation_batches=validation,
        examples="captions",
        constants=constants,
        sampler=lambda model: _sampler(model, preprocessing, data, validation or batches),
        scorer=cider_scorer(preprocessing, data, validation),
        keep_record=partial(keep_record, data=data, parent=request.start_from),
    )


def evaluate(run: Run, data: Path, split: str, reading: dict[str, Any] | None = None, **search: Any) -> dict[str, Any]:
    """The figures of `caption_split`."""
    return caption_split(run, data, split, reading, **search).figures


@dataclass(frozen=True)
class CaptionedSplit:
    """A run's captions for one split, with their figures."""

    data: PreparedData
    pictures: np.ndarray
    captions: list[str]
    references: list[list[str]]
    figures: dict[str, Any]
    captioner: "Captioner"
    inputs_of: Callable[[np.ndarray], np.ndarray]  # what `captioner.search` takes, by the pictures' indices


def caption_split(
    run: Run, source: Path, split: str, reading: dict[str, Any] | None = None, **search: Any
) -> CaptionedSplit:
    """Captions and scores the split's pictures that the run has not trained on."""
    data, overlap = unseen(run, open_for_run(run, source, split, reading), split)
    return caption_all(run, data, split, overlap, **search)


def caption_all(run: Run, data: PreparedData, split: str, overlap: dict[str, Any], **search: Any) -> CaptionedSplit:
    """`overlap` holds the figures on what was left out of `data`."""
    from captionzoo.inference.captioner import Captioner
    from captionzoo.inference.search import in_chunks

    captioner = Captioner.load(run.folder)
    pictures = data.split(split).pictures
    inputs_of, measure = _held_out(captioner, data, split)
    captions = []
    with ProgressBar(label="Captioning", total=len(pictures), unit="picture") as bar:
        for chunk in in_chunks(pictures, captioner.chunk_size):
            captions += [found[0].text for found in captioner.search(inputs_of(np.array(chunk)), **search)]
            bar.update(len(chunk))
    references = data.split(split).scored_references()
    forced = measure()
    figures = {"split": split, "pictures": len(pictures)} | overlap
    figures |= caption_metrics(captions, references, with_control=True)
    figures |= {"token_accuracy": forced.get("accuracy"), "loss": forced.get("loss")}
    return CaptionedSplit(data, pictures, captions, references, figures, captioner, inputs_of)


def _held_out(
    captioner: "Captioner", data: PreparedData, split: str
) -> tuple[Callable[[np.ndarray], np.ndarray], Callable[[], dict[str, float]]]:
    """The model's inputs by the pictures' indices, and what measures its loss on their captions."""
    from captionzoo.inference.vlm_captioner import VlmCaptioner

    if isinstance(captioner, VlmCaptioner):
        held_out = data.split(split)
        vectors = StoredVectors.of(captioner.checkpoint, data, held_out.pictures)
        if not captioner.learned:  # it was never meant to predict these captions, and they would double the time
            return vectors.plain, dict
        each = (vectors.plain([index])[0] for index in ProgressBar(held_out.pictures, "Loss", unit="picture"))
        return vectors.plain, partial(captioner.forced_figures, each, held_out.references())

    from captionzoo.trainers.losses import next_token_loss
    from captionzoo.trainers.objectives import LossMeter, Supervised

    batches = held_out_batches(data, split, captioner.preprocessing, captioner.model.config, captioner.chunk_size)
    meter = LossMeter(captioner.model, Supervised(next_token_loss), captioner.constants())
    return batches.source.plain, partial(meter.measure, batches)


def open_for_run(run: Run, source: Path, split: str, reading: dict[str, Any] | None = None) -> PreparedData:
    """The data, read as the run read it if it is the same source."""
    stored = run.description.preprocessing
    if not is_prepared(source) and stored.get("source") == path_key(source):
        reading = stored["reading"] | (reading or {})  # read any other way, its splits could differ
    reads_originals = "describer" in stored or stored["backbone"]
    data = open_data(source, reading or {}, BACKBONE_THUMBNAIL if reads_originals else stored["loaded_size"])
    if not len(data.split(split).pictures):
        raise UserError(f"{source} has no pictures in its {split} split. Name another with --split.")
    return data


def held_out_batches(
    data: PreparedData, split: str, preprocessing: CaptionPreprocessing, config: Any, batch_size: int
) -> CaptionBatches:
    """In one shape, without augmentation."""
    rows = CaptionRows(data, split, preprocessing.vocabulary, config.max_tokens)
    source = picture_source(data, split, preprocessing, config.picture_size, Options())
    return CaptionBatches(rows, source, BatchPlan(rows.lengths, batch_size, buckets=1, seed=0))


def _backbone(request: Request, earlier: CaptionPreprocessing | None) -> Any:
    """A run that goes on, or is fine-tuned, keeps its backbone at the same revision."""
    name = request.options.backbone
    if earlier:
        if name and not request.resumed and name != getattr(earlier.backbone, "name", None):
            raise UsageError("The backbone cannot change in fine-tuning. Leave out --backbone.")
        return earlier.backbone
    if not name:
        if request.model_settings.get("source") == "backbone":
            raise UsageError("Name the backbone with --backbone.")
        return None
    from captionzoo.pretrained.backbones import resolve_backbone

    return resolve_backbone(name, request.options.grid)


def _loaded_size(data: PreparedData, picture_size: int) -> int:
    if data.picture_size < picture_size:
        raise UserError(
            f"{data.folder} holds pictures of {data.picture_size} px, and this model takes {picture_size}. "
            f"Prepare it again with --picture-size {int(picture_size * CROP_ROOM)}."
        )
    return data.picture_size


def cider_scorer(
    preprocessing: CaptionPreprocessing, data: PreparedData, validation: CaptionBatches | None
) -> "Callable[[ZooModel], Callable[[], float]] | None":
    """Validation CIDEr for a model in training, unless there are too few pictures."""
    from captionzoo.inference.captioner import Captioner

    split = data.split("validation")
    if validation is None or len(split.pictures) < MIN_SCORED:
        return None

    references = split.scored_references()[:MAX_SCORED]

    def score(captioner: Captioner) -> float:
        found = captioner.search(validation.source.plain(split.pictures[:MAX_SCORED]))
        return caption_metrics([candidates[0].text for candidates in found], references)["cider"]

    return lambda model: partial(score, Captioner(model, preprocessing))


def _sampler(
    model: "ZooModel", preprocessing: CaptionPreprocessing, data: PreparedData, batches: CaptionBatches
) -> Callable[[], list[str]]:
    from captionzoo.inference.captioner import Captioner

    captioner = Captioner(model, preprocessing)
    indices = np.unique(batches.rows.pictures)[:SAMPLES]
    inputs = batches.source.plain(indices)
    pictures = data.pictures(indices)

    def sample() -> list[str]:
        found = captioner.search(inputs, beams=1, no_repeat=0)
        return [f"{picture.name}: {candidates[0].text}" for picture, candidates in zip(pictures, found, strict=True)]

    return sample


TASK = Task(
    "caption",
    Options,
    plan,
    evaluate,
    evaluate_ensemble=lazily("captionzoo.captions.ensembles:evaluate"),
    compare=lazily("captionzoo.captions.comparison:compare"),
    serving=lazily("captionzoo.captions.serving:serving"),
    objectives=("cider",),
    fitted=fitted_settings,
)
