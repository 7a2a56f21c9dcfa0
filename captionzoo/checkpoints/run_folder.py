"""A run folder: what was trained and how, its best and latest weights, and how far it has come."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np
import safetensors.numpy

from captionzoo.errors import UserError
from captionzoo.storage import read_versioned, replacing, write_versioned
from captionzoo.zoo.registry import Architecture, architecture

if TYPE_CHECKING:
    from captionzoo.checkpoints.weights import Arrays
    from captionzoo.zoo.contracts import ZooModel

VERSION = 1
BUNDLED = Path(__file__).with_name("bundled")
DESCRIPTION, BEST, LATEST, LOCK = "run.json", "best.safetensors", "latest.safetensors", ".captionzoo.lock"


@dataclass(frozen=True)
class Description:
    """Written once, when the run begins."""

    model: str
    preset: str
    created: str
    asked: dict[str, Any]  # the settings that the user gave; the next three are all settings, resolved
    config: dict[str, Any]
    options: dict[str, Any]
    training: dict[str, Any]
    data_fingerprint: str
    preprocessing: dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """Stored inside the latest checkpoint. Batches are a function of the step, so that is the data position too."""

    budget: dict[str, Any] = field(default_factory=dict)
    step: int = 0
    seconds: float = 0.0
    examples: int = 0
    loss: float = 0.0
    finished: bool = False
    best_step: int = 0
    stale_validations: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each validation

    @property
    def validated_step(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.name = self.folder.resolve().name
        self.logs = self.folder / "logs"

    @classmethod
    def find(cls, folder: str | Path | None, task: str) -> "Run":
        """A run that must be for this task; without a folder, the bundled one."""
        run = cls(BUNDLED / task if folder is None else folder)
        if run.architecture.task != task:
            raise UserError(f"{run.folder} holds {run.description.model}, which is not a model for the {task} task.")
        return run

    @property
    def exists(self) -> bool:
        return (self.folder / DESCRIPTION).is_file()

    @cached_property
    def description(self) -> Description:
        if not self.exists:
            raise UserError(f"{self.folder} is not a run: it has no {DESCRIPTION}. Name the --out folder of `train`.")
        stored = read_versioned(self.folder / DESCRIPTION, "run", VERSION)
        try:
            return Description(**{name: stored[name] for name in Description.__annotations__})
        except KeyError as missing:
            raise UserError(f"{self.folder / DESCRIPTION} is damaged: it lacks {missing}.") from None

    @property
    def architecture(self) -> Architecture:
        return architecture(self.description.model)

    def best_weights(self) -> "Arrays":
        """Before the first validation, the latest ones."""
        if (self.folder / BEST).exists():
            return self._read(BEST)[0]
        if not (self.folder / LATEST).exists():
            raise UserError(f"{self.folder} has no weights yet. Run its `train` command again.")
        state = self._read(LATEST)[0]
        return {name.removeprefix("average/"): state[name] for name in state if name.startswith("average/")}

    def load_model(self) -> "ZooModel":
        """In float32, whatever it was trained in, so that it gives the same output on any machine and when exported."""
        from captionzoo.checkpoints.weights import assign_all, named_variables

        weights = self.best_weights()
        model_class = self.architecture.load()
        model = model_class.create(model_class.Config(**self.description.config))
        assign_all(named_variables(model), weights)
        return model

    def load_latest(self) -> "tuple[Arrays, Progress]":
        if not (self.folder / LATEST).exists():
            return {}, Progress()
        state, metadata = self._read(LATEST)
        return state, Progress(**json.loads(metadata["progress"]))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one writer. It must be this run's, or new, or empty."""
        ours = self.exists or not self.folder.exists() or (self.folder.is_dir() and not self._foreign_files())
        if not ours:
            raise UserError(f"{self.folder} is not a run folder and is not empty. Pass another --out.")
        if self.exists:
            _ = self.description  # refuses another program's run.json before anything is written
        is_new = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / LOCK)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another process is training in {self.folder}. Wait for it, or pass another --out."
            ) from None
        try:
            for leftover in self.folder.glob(".partial-*"):
                leftover.unlink()
            yield
        finally:
            lock.release()
            if is_new and not self.exists:  # refused before it began
                (self.folder / LOCK).unlink(missing_ok=True)
                with suppress(OSError):
                    self.folder.rmdir()

    def begin(self, description: Description) -> None:
        write_versioned(self.folder / DESCRIPTION, "run", VERSION, asdict(description))

    def save_best(self, weights: "Arrays") -> None:
        self._write(BEST, weights, {})

    def save_latest(self, state: "Arrays", progress: Progress) -> None:
        if not all(np.isfinite(array).all() for array in state.values()):
            raise UserError(f"The weights are not finite at step {progress.step}; the last good ones are kept.")
        self._write(LATEST, state, {"progress": json.dumps(asdict(progress))})

    def pack(self, folder: str | Path) -> None:
        """Copies what inference needs, for shipping: the best weights in float16, and no path from this machine."""
        portable = {
            key: value for key, value in self.description.preprocessing.items() if key not in ("data", "source")
        }
        weights, packed = self.best_weights(), Run(folder)
        with packed.claimed():
            packed.begin(replace(self.description, preprocessing=portable))
            packed.save_best(
                {name: array.astype("float16") if array.dtype.kind == "f" else array for name, array in weights.items()}
            )

    def _foreign_files(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if not path.name.startswith((LOCK, ".partial-", ".DS_Store"))]

    def _write(self, name: str, arrays: "Arrays", metadata: dict[str, str]) -> None:
        arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        with replacing(self.folder / name) as scratch:
            scratch.write_bytes(safetensors.numpy.save(arrays, metadata | {"crc32": _checksum(arrays)}))

    def _read(self, name: str) -> "tuple[Arrays, dict[str, str]]":
        try:
            with safetensors.safe_open(self.folder / name, "numpy") as file:
                arrays, metadata = {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
            if metadata.get("crc32") != _checksum(arrays):
                raise safetensors.SafetensorError("its checksum differs")
        except safetensors.SafetensorError as error:
            mend = f", or keep the best weights with: train --from {self.folder} --out NEW" if name == LATEST else ""
            raise UserError(f"{self.folder / name} is damaged ({error}). Restore it from a copy{mend}.") from None
        return arrays, metadata


def _checksum(arrays: "Arrays") -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return str(checksum)
