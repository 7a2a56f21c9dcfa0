"""Comparing captioners or writers: whichever the names stand for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.in_memory import Data, as_source
from captionzoo.errors import UsageError
from captionzoo.training import options_for, task_of


def compare(
    runs: Sequence[str | Path],
    out: str | Path,
    data: Data | None = None,
    split: str = "test",
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Writes the page `out` and returns each run's figures. Without `data`, it is what the runs were trained on.

    Writers may also be given as tables of their posts. `options` are those of `evaluate`.
    """
    if any(Path(name).is_file() for name in runs):
        task = task_of(Run.find(None, "post").description.model)
    else:  # "bundled" is of the others' task
        task = task_of(Run.find(next((name for name in runs if name != "bundled"), None)).description.model)
    if task.compare is None:
        raise UsageError(f"Models for the {task.name} task are not compared on a page. Evaluate each of them.")
    source = None if data is None else as_source(data, (reading or {}).get("images"))
    return task.compare(runs, Path(out), source, split, reading or {}, **options_for(task.name, options))
