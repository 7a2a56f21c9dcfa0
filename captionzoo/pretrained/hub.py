"""The files of one version of a pretrained model, from the Hugging Face hub or a local folder.

Only JSON and safetensors are read, so nothing in a model can run as code.
"""

import hashlib
import json
import logging
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open

from captionzoo.errors import UserError

log = logging.getLogger(__name__)

_requesting = threading.RLock()

LARGE_DOWNLOAD_BYTES = 10_000_000
WEIGHTS_FILE = "model.safetensors"
SHARD_INDEX = f"{WEIGHTS_FILE}.index.json"
DEFINING_FILES = ("*config.json", "tokenizer.json", "model*.safetensors")  # their hash is a local folder's revision


class NoSuchFile(UserError):
    """The model is there, and lacks that file."""


class _Unreachable(UserError):
    pass


@dataclass(frozen=True)
class ModelFiles:
    """Each file is downloaded on first use, and found without the network afterwards."""

    name: str  # on the hub, or an absolute path
    revision: str  # the hub's commit, or a hash of the local files

    def path(self, filename: str) -> Path:
        if not Path(self.name).is_absolute():
            return _download(self.name, self.revision, filename)
        path = Path(self.name, filename)
        if not path.is_file():
            raise _no_such_file(self.name, filename)
        return path

    def json(self, filename: str) -> dict[str, Any]:
        path = self.path(filename)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise _damaged(path, error) from error

    def tensors(self, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
        """Yields each weight whose name starts with `prefix`. The others are never read."""
        for path in self.weight_files():
            try:
                with safe_open(path, "numpy") as weights:
                    for name in weights.offset_keys():
                        if name.startswith(prefix):
                            if weights.get_slice(name).get_dtype() == "BF16":
                                import ml_dtypes  # noqa: F401  (lets NumPy read it, and takes 0.4 seconds)
                            yield name.removeprefix(prefix), weights.get_tensor(name)
            except SafetensorError as error:
                raise _damaged(path, error) from error

    def weight_files(self) -> list[Path]:
        """One file, or the shards that an index lists."""
        if not _on_disk(self.name, self.revision, SHARD_INDEX):
            with suppress(NoSuchFile):
                return [self.path(WEIGHTS_FILE)]
        try:
            shards = set(self.json(SHARD_INDEX).get("weight_map", {}).values())
        except NoSuchFile:
            raise _no_such_file(self.name, WEIGHTS_FILE) from None
        return [self.path(Path(str(shard)).name) for shard in sorted(shards)]


def find_model(name: str, revision: str | None = None) -> ModelFiles:
    """Pins a folder, `owner/model` or `owner/model@revision`. A folder must still match `revision`, if one is given."""
    folder = Path(name).expanduser()
    # A pinned folder is always absolute, so a pinned hub name means the same in every working directory.
    if folder.is_absolute() or name.startswith(".") or (folder.exists() and revision is None):
        if not folder.is_dir():
            raise UserError(f"{name} is not a folder. Give the folder that holds config.json and {WEIGHTS_FILE}.")
        return ModelFiles(str(folder.resolve()), local_revision(folder, defining_files(folder), revision))
    repository, _, named_revision = name.partition("@")
    try:
        config = _download(repository, revision or named_revision or "main", "config.json")
    except _Unreachable:
        # A model that was fetched by its commit, as `download` does, leaves the cache no record of the branch.
        kept = list(_snapshots(repository).glob("*/config.json"))
        if revision or named_revision or not kept:
            raise
        config = max(kept, key=lambda path: path.stat().st_mtime)
    return ModelFiles(repository, revision=config.parent.name)  # the hub's cache names each snapshot by its commit


def defining_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in DEFINING_FILES for path in folder.glob(pattern) if path.is_file())


def local_revision(place: Path, files: Iterable[Path], expected: str | None = None) -> str:
    combined = hashlib.sha256()
    for path in files:
        with path.open("rb") as content:
            combined.update(hashlib.file_digest(content, "sha256").digest())
    if expected not in (None, combined.hexdigest()):
        raise UserError(
            f"{place} has changed since it was chosen. Restore its files, or train again with the new ones."
        )
    return combined.hexdigest()


def _on_disk(name: str, revision: str, filename: str) -> Path | None:
    """By the documented layout of the hub's cache, since importing its client takes longer than a caption."""
    if Path(name).is_absolute():
        path = Path(name, filename)
    elif re.fullmatch(r"[\w.-]+(/[\w.-]+)?@[0-9a-f]{40}", f"{name}@{revision}"):
        path = _snapshots(name) / revision / filename
    else:
        return None
    return path if path.is_file() else None


def _snapshots(repository: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")


@contextmanager
def without_telemetry() -> Iterator[None]:
    """Or a request would also tell the hub what is installed here."""
    with _requesting:
        earlier = constants.HF_HUB_DISABLE_TELEMETRY
        constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = earlier


def _download(repository: str, revision: str, filename: str) -> Path:
    if path := _on_disk(repository, revision, filename):
        return path
    with without_telemetry():
        return _request(repository, revision, filename)


def _request(repository: str, revision: str, filename: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        if filename.endswith(".safetensors"):
            plan = hf_hub_download(repository, filename, revision=revision, dry_run=True)
            if plan.will_download and plan.file_size and plan.file_size >= LARGE_DOWNLOAD_BYTES:
                log.info("Downloading %s (%d MB) from the Hugging Face hub, once.", repository, plan.file_size / 1e6)
        return Path(hf_hub_download(repository, filename, revision=revision))
    except errors.RemoteEntryNotFoundError as error:
        raise _no_such_file(repository, filename) from error
    except errors.RevisionNotFoundError as error:
        raise UserError(f'{repository} has no revision "{revision}". Give a branch, a tag or a commit.') from error
    except errors.GatedRepoError as error:
        raise UserError(f"{repository} is gated. Accept its terms on the hub, then run `hf auth login`.") from error
    except (errors.HFValidationError, errors.LocalEntryNotFoundError, errors.HTTPError) as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        refused = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
        if refused or isinstance(error, errors.HFValidationError):
            raise UserError(
                f'"{repository}" is not a folder, and the Hugging Face hub offers you no such model at "{revision}". '
                "Check the spelling (owner/model), or run `hf auth login` if the model is private."
            ) from error
        if not isinstance(error, errors.LocalEntryNotFoundError):  # the hub had answered
            raise _unfinished(repository, filename, error) from error
        raise _Unreachable(
            f"Cannot reach the Hugging Face hub to download {filename} of {repository}. Check the connection, "
            "HF_ENDPOINT and HF_HUB_OFFLINE, or copy the hub's cache (HF_HOME) from a machine that has the model."
        ) from error
    except OSError as error:  # a full disk, or fewer bytes than were promised
        raise _unfinished(repository, filename, error) from error


def _unfinished(repository: str, filename: str, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0]
    return UserError(
        f"The download of {filename} of {repository} did not finish ({cause}). "
        "Check the connection and the space in the hub's cache (HF_HOME), and try again."
    )


def _no_such_file(name: str, filename: str) -> UserError:
    return NoSuchFile(
        f"{name} has no {filename}. Save the model and its preprocessor with save_pretrained, "
        "in the safetensors format, or choose another model."
    )


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path.resolve()} is damaged ({error}). Delete it and download it again.")
