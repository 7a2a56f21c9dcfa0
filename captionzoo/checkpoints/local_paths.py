"""Keeps a user's paths out of run.json, so that a run can be passed on and no path in a stranger's is followed.

The paths stay in the user's cache, under a hash of the run.json that they were taken from.
"""

import hashlib
import json
import os
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from captionzoo.checkpoints.schemas import Description
from captionzoo.storage import cache_folder, write_json

HIDDEN = "(local)/"
SETTINGS = ("asked", "config", "options")
MAY_BE_PATHS = ("backbone", "vectors", "describer", "audit")  # or names on the hub
ORIGIN = ("data", "reading")


def without_paths(description: Description) -> Description:
    """Without the place of the data and its pictures, and with any path in a setting hidden."""
    preprocessing = copy(description.preprocessing)
    preprocessing.pop("data", None)
    if "reading" in preprocessing:
        reading = preprocessing["reading"].items()
        preprocessing["reading"] = {
            name: value for name, value in reading if name != "images" and _hidden(name, value) == value
        }
    settings = {part: copy(getattr(description, part)) for part in SETTINGS}
    for own in settings.values():
        own.update({name: _hidden(name, value) for name, value in own.items()})
    return replace(description, preprocessing=preprocessing, **settings)


def reveal_named_paths(description: Description, asked: dict[str, Any]) -> None:
    """Puts back each hidden path whose file the user has named again."""
    for own in (getattr(description, part) for part in SETTINGS):
        own.update({name: value for name, value in asked.items() if own.get(name) == _hidden(name, value)})


def _hidden(name: str, value: Any) -> Any:
    """Of a path, only its last name. Any other value stays."""
    if not isinstance(value, str) or not value or value.startswith(HIDDEN):
        return value
    path = PureWindowsPath(value)  # which knows both kinds of slash
    is_here = name in MAY_BE_PATHS and (value.startswith(("~", ".")) or os.path.lexists(value))
    return HIDDEN + path.name if path.anchor or is_here else value


def remember_paths(description: Description, run_json: bytes) -> None:
    """Records what `without_paths` took from a run that this user has just begun."""
    origin = {name: description.preprocessing[name] for name in ORIGIN if name in description.preprocessing}
    record = _record(run_json)
    with suppress(OSError):  # without the record, a command asks for --data
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(record, {part: getattr(description, part) for part in SETTINGS} | {"preprocessing": origin})


def with_own_paths(description: Description, run_json: bytes) -> Description:
    """With the paths that this user's training recorded for that run.json, and no others."""
    description = without_paths(description)
    with suppress(OSError, ValueError):
        record = msgspec.convert(json.loads(_record(run_json).read_bytes()), dict[str, dict[str, Any]])
        for part in (*SETTINGS, "preprocessing"):
            getattr(description, part).update(record.get(part, {}))
    return description


def _record(run_json: bytes) -> Path:
    return cache_folder() / "own-runs" / f"{hashlib.sha256(run_json).hexdigest()}.json"
