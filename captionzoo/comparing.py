"""Comparing captioners or writers: whichever the names stand for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.training import BUNDLED_WRITER, options_for


def compare(
    runs: Sequence[str | Path],
    out: str | Path,
    data: str | Path | None = None,
    split: str = "test",
    reading: dict[str, Any] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Writes the page `out` and returns each run's figures. Without `data`, it is what the runs were trained on.

    Writers may also be given as tables of their posts. `options` are those of `evaluate`.
    """
    if any(map(_is_writer, runs)):
        from captionzoo.posts.metrics.comparison import compare_writers

        return compare_writers(runs, Path(out), data, split, reading or {}, **options_for("post", options))
    from captionzoo.captions.comparison import compare as compare_captioners

    return compare_captioners(runs, out, data, split, reading, **options_for("caption", options))


def _is_writer(name: str | Path) -> bool:
    return (
        name == BUNDLED_WRITER or Path(name).is_file() or (Run(name).exists and Run(name).architecture.task == "post")
    )
