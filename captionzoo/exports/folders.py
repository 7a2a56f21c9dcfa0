"""An export's folder, which is written whole or not at all, and replaces nothing but an earlier export."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from captionzoo.errors import UserError
from captionzoo.storage import SCRATCH_PREFIX, explaining_full_disk, flush_to_disk, locked, write_versioned

VERSION = 1
DESCRIPTION = "assets.extra/captionzoo.json"  # the folder that SavedModel keeps for its writer's own files
_SAVED_MODEL = ("saved_model.pb", "fingerprint.pb", "variables/variables.*")
_LITERT = ("model.tflite", "vocabulary.json", "example.py")
_WRITTEN = (DESCRIPTION, ".DS_Store", *_SAVED_MODEL, *_LITERT)


def check_destination(out: Path) -> None:
    """Only an empty folder is replaced, or an earlier export to which nothing has been added."""
    if not out.exists():
        return
    if out.is_file() or (any(out.iterdir()) and not (out / DESCRIPTION).is_file()):
        raise UserError(f"{out} exists and is not an earlier export. Pass a new or empty folder as --out.")
    written = {path for pattern in _WRITTEN for path in out.glob(pattern)}
    for path in out.rglob("*"):
        if not path.is_dir() and path not in written:
            raise UserError(f"Replacing the export in {out} would lose {path}. Move it, or pass another --out.")


@contextmanager
def writing_export(out: Path, about: dict[str, Any]) -> Iterator[Path]:
    """Yields an empty folder, which becomes `out` if the block succeeds."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = out.with_name(SCRATCH_PREFIX + out.name)
    busy = f"Another process is exporting to {out}. Wait for it, or pass another --out."
    with explaining_full_disk(out), locked(scratch.with_name(f"{scratch.name}.lock"), busy):
        _clear(scratch, out)  # what a killed export has left
        try:
            (scratch / "new").mkdir(parents=True)
            yield scratch / "new"
            (scratch / "new" / DESCRIPTION).parent.mkdir()
            write_versioned(scratch / "new" / DESCRIPTION, "export", VERSION, about)
            for file in filter(Path.is_file, scratch.rglob("*")):
                flush_to_disk(file)
            check_destination(out)
            if out.exists():
                out.rename(scratch / "old")
            (scratch / "new").rename(out)
        finally:
            _clear(scratch, out)


def _clear(scratch: Path, out: Path) -> None:
    """An earlier export that was moved aside comes back, unless the new one has taken its place."""
    if (scratch / "old").exists() and (scratch / "new").exists() and not out.exists():
        (scratch / "old").rename(out)
    shutil.rmtree(scratch, ignore_errors=True)
