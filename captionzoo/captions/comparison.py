"""Measures several captioners on the same held-out pictures."""

import hashlib
import logging
import timeit
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.captions.looks import word_lights
from captionzoo.captions.task import CaptionedSplit, caption_all, open_for_run
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.trained_on import overlap, without
from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.comparison_page import Entry, Example, check_destination, write_page
from captionzoo.evaluation.metrics import interval, resampled_metrics
from captionzoo.inference.captioner import Candidate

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
    overlaps = {name: overlap(run, opened[name], split) for name, run in named.items()}
    seen = np.any([each.mask for each in overlaps.values()], axis=0)  # by any run, so that all get the same pictures
    who = " or ".join(name for name, each in overlaps.items() if each.mask.any())
    distinct = {each.folder: each for each in opened.values()}
    unseen = {folder: without(each, split, seen, who) for folder, each in distinct.items()}

    first = next(iter(unseen.values()))
    held_out = first.split(split)
    rows = np.random.default_rng(0).permutation(len(held_out.pictures))
    references = held_out.references()
    examples = [_example(first, held_out.pictures[row], references[row]) for row in rows[:EXAMPLES]]
    entries = []
    for name, run in named.items():
        log.info("Measuring %s.", name)
        counts = {"left_out": int(seen.sum()), "overlap_checked": overlaps[name].checked}
        result = caption_all(run, unseen[opened[name].folder], split, counts, **search)
        draws = resampled_metrics(result.captions, result.references)
        candidate, decoding_speed = _timed_search(result, rows, search)
        progress = run.load_latest()[1]
        figures = {"run": name, "model": run.description.model} | result.figures
        figures |= {
            "intervals": {metric: interval(values) for metric, values in draws.items()},
            "parameters": result.captioner.model.count_params(),
            "backbone": getattr(run.pretrained_part, "name", None),
            "steps": progress.step or None,
            "training_seconds": progress.seconds or None,
            "training_captions_per_second": progress.examples / progress.seconds if progress.seconds else None,
            "decoding_pictures_per_second": decoding_speed,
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


def _example(data: PreparedData, index: int, references: list[str]) -> Example:
    return Example(data.pictures([index])[0].name, _square(data, index, EXAMPLE_SIZE), references)


def _square(data: PreparedData, index: int, size: int) -> np.ndarray:
    """A prepared folder outlives its originals, and one from someone else could name any picture of the user's."""
    [picture] = data.pictures([index])
    with suppress(OSError, ValueError):
        is_there = isinstance(picture.path, Packed) or picture.path.is_file()
        if is_there and hashlib.sha256(content := picture.path.read_bytes()).hexdigest() == picture.digest:
            return load_square(content, size)
    return data.pixels([index])[0]


def _timed_search(result: CaptionedSplit, rows: np.ndarray, search: dict[str, Any]) -> tuple[Candidate, float]:
    """The first row's caption, and pictures a second from the model's inputs to text, once it is compiled."""
    captioner = result.captioner
    inputs = result.inputs_of(result.pictures[np.resize(rows, captioner.chunk_size)])
    candidate = captioner.search(inputs, **search)[0][0]
    return candidate, len(inputs) / min(timeit.repeat(lambda: captioner.search(inputs, **search), number=1, repeat=5))


def _looks(result: CaptionedSplit, row: int, candidate: Candidate) -> list[tuple[str, np.ndarray]]:
    captioner = result.captioner
    square = _square(result.data, result.pictures[row], captioner.loaded_size)
    return word_lights(captioner, square, candidate)
