"""Exporting any model of the zoo: its task gives the function, and one writer saves it."""

from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError, unknown_name
from captionzoo.runtime.backend import require_tensorflow
from captionzoo.training import task_of

FORMATS = ("savedmodel", "litert")


def export(run: str | Path, out: str | Path, *, format: str = "savedmodel", **search: Any) -> dict[str, Any]:
    """Writes a run's best weights as a "savedmodel" or for "litert".

    `search` options are SearchOptions' fields, fixed from then on.
    """
    found = Run.find(run)
    model = found.description.model
    task = task_of(model)
    if task.serving is None:
        raise UsageError(f"A {model} is not exported. Use its run as it is; a scorer's goes to --scorer or ClipScorer.")
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if format == "litert" and task.name != "caption":
        raise UsageError(f"Only captioners are exported for LiteRT. Leave out --format to export {model}.")
    require_tensorflow("Exporting")
    from captionzoo.exports.folders import check_destination
    from captionzoo.exports.litert import write_litert
    from captionzoo.exports.saved_model import write_saved_model
    from captionzoo.zoo.contracts import Generator

    if search and not issubclass(found.architecture.load(), Generator):
        raise UsageError(f"{model} writes no text, so it takes no decoding options.")
    check_destination(Path(out))
    about = {"model": model, "task": task.name, "search": search}
    if format == "litert":
        return write_litert(found, Path(out), about, **search)
    return write_saved_model(task.serving(found, **search), Path(out), about)
