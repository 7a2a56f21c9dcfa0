"""The pretrained models that a run's preprocessing pins, each as a `name` and a `revision`.

One from the hub stays a name. One from a local folder or file is copied into the run, so that the run can be moved
and no path in a stranger's run.json is ever followed.
"""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.hub_runs import hub_repository
from captionzoo.errors import UserError
from captionzoo.storage import explaining_full_disk, flush_to_disk, inside

COPIES = "pretrained"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(?<!\.h5)")


def with_models_copied(preprocessing: dict[str, Any], run: Path) -> dict[str, Any]:
    """Copies each local model into the run, and names it relative to that."""

    def copied(role: str, name: str) -> str:
        from captionzoo.pretrained.hub import defining_files

        source = Path(name)
        folder = run / COPIES / role
        with explaining_full_disk(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for file in defining_files(source) if source.is_dir() else [source]:
                flush_to_disk(shutil.copyfile(file, folder / file.name))
        return f"./{COPIES}/{role}" + ("" if source.is_dir() else f"/{source.name}")

    return _with_local_names(preprocessing, copied)


def with_models_found(preprocessing: dict[str, Any], run: Path) -> dict[str, Any]:
    """Gives each copy its absolute path, wherever the run lies now."""

    def found(role: str, name: str) -> str:
        if not re.fullmatch(rf"\./{COPIES}(/[^/\\:]+)+", name) or ".." in name.split("/"):
            raise UserError(
                f"{run} names a {role} outside its folder: {name!r}. If that is yours, copy it to "
                f'{run / COPIES / role} and put "./{COPIES}/{role}" as its name under "preprocessing" in run.json.'
            )
        copy = inside(hub_repository(run) or run, run / name)
        for file in copy.glob("*"):
            inside(hub_repository(run) or run, file)
        return str(run.resolve() / copy.relative_to(run))

    return _with_local_names(preprocessing, found)


def hub_models(preprocessing: dict[str, Any]) -> list[str]:
    """The names of those that are on the hub."""
    pinned = [model for model in preprocessing.values() if isinstance(model, dict) and "revision" in model]
    return [model["name"] for model in pinned if _HUB_NAME.fullmatch(model["name"])]


def _with_local_names(preprocessing: dict[str, Any], rename: Callable[[str, str], str]) -> dict[str, Any]:
    renamed = type(preprocessing)(preprocessing)  # what was read from a file explains a missing key
    for role, model in preprocessing.items():
        if isinstance(model, dict) and "name" in model and ("revision" in model or len(model) == 1):
            # Without a revision, a hub name could also mean a folder below the working one.
            if not isinstance(model["revision"], str) or not model["revision"].isalnum():
                raise UserError(f"The run's {role} is not pinned to a revision. Restore its run.json from a copy.")
            if not _HUB_NAME.fullmatch(str(model["name"])) or not isinstance(model["name"], str):
                renamed[role] = model | {"name": rename(role, str(model["name"]))}
    return renamed
