"""Measures several writers on the same briefs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.comparison_page import check_destination
from captionzoo.posts.metrics.measuring import Measured, Measurer, Written
from captionzoo.posts.metrics.page import Section, write_page
from captionzoo.posts.metrics.scoring import read_written, require_briefs
from captionzoo.posts.training.task import EVALUATED, chosen_briefs, held_out, measure_run, measurer_for

log = logging.getLogger(__name__)

Results = dict[str, tuple[list[Written], Measured]]


def compare_writers(
    named: Sequence[str | Path],
    out: Path,
    data: str | Path | None,
    split: str,
    reading: dict[str, Any],
    sample: int = EVALUATED,
    **measuring: Any,
) -> list[dict[str, Any]]:
    """Takes writers' runs, or else tables of posts for the same briefs."""
    check_destination(out)
    paths = [Path(each) for each in named]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Name each writer once.")
    names = [path.name for path in paths]
    by_name = {path.name if names.count(path.name) == 1 else str(path): path for path in paths}
    if any(path.is_file() for path in paths):
        source = "the same briefs"
        results = _of_tables(by_name, data, reading, measuring)
    else:
        runs = {name: Run.find(given, "post") for name, given in zip(by_name, named, strict=True)}
        table = Path(data) if data else _shared_table(list(runs.values()))
        source = table.resolve().name
        results = _of_runs(runs, table, split, reading, sample, measuring)
    write_page(out, f"Writers on {source}", [Section("", "", results)])
    return [{"run": name} | measured.figures for name, (_, measured) in results.items()]


def _of_runs(
    runs: dict[str, Run], table: Path, split: str, reading: dict[str, Any], sample: int, measuring: dict[str, Any]
) -> Results:
    measurer = measurer_for(list(runs.values()), measuring)
    first, *others = (held_out(run, table, split, reading) for run in runs.values())
    shared = {each.post for each in first}.intersection(*({each.post for each in other} for other in others))
    examples = chosen_briefs([each for each in first if each.post in shared], sample, table, split)
    results = {}
    for name, run in runs.items():
        log.info("Measuring %s.", name)
        results[name] = measure_run(run, examples, measurer)
    return results


def _of_tables(tables: dict[str, Path], briefs: str | Path | None, reading: dict[str, Any], measuring: dict) -> Results:
    if not all(path.is_file() for path in tables.values()):
        raise UsageError("Compare runs with runs, or tables with tables. `post --batch --run RUN` writes a table.")
    if foreign := sorted(reading.keys() - {"images", "encoding", "sheet"}):
        raise UsageError(f"--{foreign[0].replace('_', '-')} does not apply to tables of written posts. Leave it out.")
    measurer = Measurer(**measuring)
    written = {name: read_written(path, briefs, **reading) for name, path in tables.items()}
    first = next(iter(written))
    for name, posts in written.items():
        if [each.brief for each in posts] != [each.brief for each in written[first]]:
            raise UserError(f"{name} and {first} must answer the same briefs, in the same order. Use `score` on each.")
    if not measurer.asked:
        require_briefs(written[first], first)
    return {name: (posts, measurer.measure(posts)) for name, posts in written.items()}


def _shared_table(runs: list[Run]) -> Path:
    tables = {Path(named) for run in runs if (named := run.description.preprocessing.get("data"))}
    if len(tables) != 1 or not (table := tables.pop()).exists():
        raise UserError("These writers name no one table that is still there. Pass the posts to compare on as --data.")
    return table
