"""How everything stored is written: whole or not at all, and with a format version."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from captionzoo.errors import UserError


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("CAPTIONZOO_CACHE") or platformdirs.user_cache_dir("captionzoo"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def write_versioned(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    write_json(path, {"format": f"captionzoo-{kind}", "version": version, **content})


def read_versioned(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy, or make it again.") from error
    if not isinstance(content, dict) or content.get("format") != f"captionzoo-{kind}":
        raise UserError(f"{path} is not a captionzoo {kind} file.")
    if content.get("version") not in range(1, newest_version + 1):
        raise UserError(
            f"{path} has {kind} format version {content.get('version')}, and this release reads up to "
            f"{newest_version}. Upgrade captionzoo."
        )
    return content
