"""Exporting any model of the zoo: a `serving.py` beside its task gives the function, and one writer saves it."""

import pkgutil
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import BUNDLED, Run
from captionzoo.errors import UsageError
from captionzoo.exports.saved_model import check_destination, write_saved_model
from captionzoo.training import TASKS
from captionzoo.zoo.contracts import Generator


def export(run: str | Path, out: str | Path, **search: Any) -> dict[str, Any]:
    """Writes a run's best weights as a SavedModel. `search` options are SearchOptions' fields, fixed from then on.

    `run` may also be "bundled", for the bundled captioner, or "bundled-" and another task's name.
    """
    bundled = {"bundled": "caption"} | {f"bundled-{task}": task for task in TASKS}
    found = Run(BUNDLED / bundled[str(run)] if run in bundled else run)
    model, task = found.description.model, found.architecture.task
    if task == "relevance":
        raise UsageError("A scorer is not exported. Use its run as --scorer, or with captionzoo.ClipScorer.")
    if search and not issubclass(found.architecture.load(), Generator):
        raise UsageError(f"{model} writes no text, so it takes no decoding options.")
    check_destination(Path(out))
    package, _, _ = TASKS[task].partition(".")
    serving = pkgutil.resolve_name(f"captionzoo.{package}.serving:serving")(found, **search)
    return write_saved_model(serving, Path(out), {"model": model, "task": task, "search": search})
