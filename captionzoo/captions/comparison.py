"""Measures several captioners on the same held-out pictures."""

import logging
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.captions.looks import word_lights
from captionzoo.captions.task import CaptionedSplit, caption_split, held_out_batches, open_for_run
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import PictureError, load_square
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.preparing.likeness import group_copies, thumbnail
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.comparison_page import Entry, Example, check_destination, write_page
from captionzoo.evaluation.metrics import interval, resampled_metrics
from captionzoo.inference.captioner import Candidate
from captionzoo.inference.search import CHUNK

log = logging.getLogger(__name__)

EXAMPLES = 12
EXAMPLE_SIZE = 288


def compare(
    runs: Sequence[str | Path],
    out: str | Path,
    data: str | Path | None = None,
    split: str = "test",
    reading: dict[str, Any] | None = None,
    **search: Any,
) -> list[dict[str, Any]]:
    """Writes the page `out` and returns each run's figures. Without `data`, it is what the runs were trained on."""
    check_destination(Path(out))
    named = _by_name([Run.find(None if run == "bundled" else run, "caption") for run in runs])
    source = _shared_source(list(named.values())) if data is None else Path(data)
    opened = {name: open_for_run(run, source, split, reading) for name, run in named.items()}
    if len({_content(each, split) for each in opened.values()}) > 1:
        raise UserError(
            f"These runs read {source} in different ways, so their {split} splits differ. "
            "Run `captionzoo prepare` on it, and pass that folder as --data."
        )
    checked = {name: _check_held_out(run, opened[name], split) for name, run in named.items()}

    first = next(iter(opened.values()))
    held_out = first.split(split)
    rows = np.random.default_rng(0).permutation(len(held_out.pictures))
    references = held_out.references()
    examples = [_example(first, held_out.pictures[row], references[row]) for row in rows[:EXAMPLES]]
    entries = []
    for name, run in named.items():
        log.info("Measuring %s.", name)
        result = caption_split(run, source, split, reading, **search)
        draws = resampled_metrics(result.captions, result.references)
        candidate, decoding_speed = _timed_search(result, rows, search)
        progress = run.load_latest()[1]
        figures = {"run": name, "model": run.description.model} | result.figures
        figures |= {
            "intervals": {metric: interval(values) for metric, values in draws.items()},
            "parameters": result.captioner.model.count_params(),
            "backbone": getattr(result.captioner.preprocessing.backbone, "name", None),
            "steps": progress.step or None,
            "training_seconds": progress.seconds or None,
            "training_captions_per_second": progress.examples / progress.seconds if progress.seconds else None,
            "decoding_pictures_per_second": decoding_speed,
            "overlap_checked": checked[name],
        }
        captions = [result.captions[row] for row in rows[:EXAMPLES]]
        entries.append(Entry(figures, draws["cider"], progress.history, captions, _looks(result, rows[0], candidate)))
    write_page(Path(out), source.resolve().name, entries, examples, search)
    return [entry.figures for entry in entries]


def _by_name(runs: list[Run]) -> dict[str, Run]:
    """Runs whose folders share a name go by their paths."""
    if not runs or len({run.folder.resolve() for run in runs}) < len(runs):
        raise UsageError("Name one run or more, and each of them once.")
    names = [run.name for run in runs]
    return {run.name if names.count(run.name) == 1 else str(run.folder): run for run in runs}


def _shared_source(runs: list[Run]) -> Path:
    sources = {source for run in runs if (source := run.description.preprocessing.get("data"))}
    if len(sources) != 1:
        cause = (
            f"were trained on different data ({', '.join(sorted(sources))})" if sources else "do not name their data"
        )
        raise UserError(f"These runs {cause}. Pass the data to compare them on as --data.")
    source = Path(sources.pop())
    if not source.exists():
        raise UserError(f"These runs were trained on {source}, which is not there now. Pass its new place as --data.")
    return source


def _content(data: PreparedData, split: str) -> str:
    held_out = data.split(split)
    return repr(([picture.digest for picture in data.pictures(held_out.pictures)], held_out.references()))


def _check_held_out(run: Run, data: PreparedData, split: str) -> bool:
    """Refuses a run that was trained on any of the pictures, or a copy of one. False if there is no way to tell."""
    trained_on = data if data.fingerprint == run.description.data_fingerprint else _training_data(run)
    if trained_on is None:
        log.warning(
            "The data that %s was trained on is gone or has changed, so it may hold these pictures.", run.folder
        )
        return False
    if trained_on is data and split != "train":
        return True  # `prepare` keeps a picture and its copies on one side
    seen, compared = _thumbnails(trained_on, "train"), _thumbnails(data, split)
    groups = group_copies(np.concatenate([seen, compared]))
    if len(overlap := data.split(split).pictures[groups[len(seen) :] < len(seen)]):
        raise UserError(
            f"{run.folder} was trained on {len(overlap):,} of the {len(compared):,} pictures in this {split} split, "
            f"such as {data.pictures(overlap[:1])[0].name}. Compare on others, with --data or --split."
        )
    return True


def _training_data(run: Run) -> PreparedData | None:
    source = run.description.preprocessing.get("data")
    try:
        data = open_for_run(run, Path(source), "train") if source else None
    except UserError:
        return None
    return data if data and data.fingerprint == run.description.data_fingerprint else None


def _thumbnails(data: PreparedData, split: str) -> np.ndarray:
    pictures = data.split(split).pictures
    return np.array([np.frombuffer(thumbnail(data.pixels([index])[0]), np.uint8) for index in pictures])


def _example(data: PreparedData, index: int, references: list[str]) -> Example:
    return Example(data.pictures([index])[0].name, _square(data, index, EXAMPLE_SIZE), references)


def _square(data: PreparedData, index: int, size: int) -> np.ndarray:
    try:
        return load_square(data.pictures([index])[0].path, size)
    except PictureError:  # a prepared folder outlives its originals
        return data.pixels([index])[0]


def _timed_search(result: CaptionedSplit, rows: np.ndarray, search: dict[str, Any]) -> tuple[Candidate, float]:
    """The first row's caption, and pictures a second from the model's inputs to text, once it is compiled."""
    captioner, split = result.captioner, result.figures["split"]
    batches = held_out_batches(result.data, split, captioner.preprocessing, captioner.model.config, CHUNK)
    inputs = batches.source.plain(result.pictures[np.resize(rows, CHUNK)])
    candidate = captioner.search(inputs, **search)[0][0]
    return candidate, len(inputs) / min(timeit.repeat(lambda: captioner.search(inputs, **search), number=1, repeat=5))


def _looks(result: CaptionedSplit, row: int, candidate: Candidate) -> list[tuple[str, np.ndarray]]:
    captioner = result.captioner
    square = _square(result.data, result.pictures[row], captioner.preprocessing.loaded_size)
    return word_lights(captioner, square, candidate)
