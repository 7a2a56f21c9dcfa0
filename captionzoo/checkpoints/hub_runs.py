"""Runs on the Hugging Face hub, named as hf://owner/name or hf://owner/name@revision."""

import re
from pathlib import Path

from captionzoo.errors import UsageError, UserError

SCHEME = "hf://"
COMPANIONS = ["pretrained/*", "*.npz"]  # a copied backbone, and what a task keeps beside the weights


def download_run(name: str, description: str, weights: str) -> Path:
    """Its folder in the hub's cache. Checkpoints and logs are not fetched."""
    from captionzoo.pretrained.hub import ModelFiles, NoSuchFile

    if not (found := re.fullmatch(rf"{SCHEME}(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", name)):
        raise UsageError(f'"{name}" is no name of a run on the hub. Give {SCHEME}OWNER/NAME.')
    try:
        folder = ModelFiles(found[1], found[2] or "main").path(description).parent
        if not (folder / weights).exists():  # fetched last, so that with it the folder is whole
            _download_companions(found[1], commit=folder.name)
            ModelFiles(found[1], folder.name).path(weights)
    except NoSuchFile:
        raise UserError(f"{name} is not a run: it needs a {description} and a {weights}.") from None
    return folder


def hub_repository(folder: Path) -> Path | None:
    """For a snapshot in the hub's cache, the repository's folder, into which each of its files is a link."""
    repository = folder.parent.parent
    return repository if folder.parent.name == "snapshots" and repository.name.startswith("models--") else None


def _download_companions(repository: str, commit: str) -> None:
    from huggingface_hub import errors, snapshot_download

    from captionzoo.pretrained.hub import without_telemetry

    try:
        with without_telemetry():
            snapshot_download(repository, revision=commit, allow_patterns=COMPANIONS)
    except (errors.HTTPError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"The download of {SCHEME}{repository} did not finish ({cause}). Try again.") from error
