"""A run folder: what was trained and how, its best and latest weights, and how far it has come."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from captionzoo.checkpoints.hub_runs import SCHEME, download_run, hub_repository
from captionzoo.checkpoints.local_paths import remember_paths, with_own_paths, without_paths
from captionzoo.checkpoints.model_card import CARD, write_card
from captionzoo.checkpoints.pinned import COPIES, with_models_copied, with_models_found
from captionzoo.checkpoints.schemas import Description, Preprocessing, Progress, Sizes, mismatch
from captionzoo.checkpoints.sizes import oversized
from captionzoo.checkpoints.weight_files import Arrays, read_arrays, write_arrays
from captionzoo.errors import UsageError, UserError
from captionzoo.storage import SCRATCH_PREFIX, checked, damaged, inside, locked, read_versioned, write_versioned
from captionzoo.zoo.registry import Architecture, architecture

if TYPE_CHECKING:
    from captionzoo.pretrained.hub import ModelFiles
    from captionzoo.zoo.contracts import ZooModel

log = logging.getLogger(__name__)

VERSION = 1
BUNDLED = Path(__file__).with_name("bundled")
DESCRIPTION = "run.json"
LOCK = ".captionzoo.lock"
BEST = "best.safetensors"
LATEST = "latest.safetensors"
PREVIOUS = "previous.safetensors"


class Run:
    """The run in a folder, or the one that will be. `find` also takes the other ways to name one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.logs = self.folder / "logs"
        repository = hub_repository(self.folder)
        self.name = repository.name.rpartition("--")[2] if repository else self.folder.resolve().name
        self._bounds = repository or self.folder  # which no link may leave

    @classmethod
    def find(cls, name: str | Path | None, task: str | None = None) -> "Run":
        """By its folder, as hf://owner/name, or as "bundled-" and a task's name. Given a `task`, it must be for that.

        None and "bundled" stand for that task's bundled run, or else for the bundled captioner.
        """
        if name in (None, "bundled"):
            name = f"bundled-{task or 'caption'}"
            if not _is_bundled(name):
                raise UsageError(f"No run is bundled for the {task} task. Name a run folder.")
        if isinstance(name, str) and name.startswith(SCHEME):
            run = cls(download_run(name, DESCRIPTION, BEST))
        else:
            run = cls(BUNDLED / str(name).removeprefix("bundled-") if _is_bundled(name) else str(name))
        if run.architecture.task != (task or run.architecture.task):
            raise UserError(f"{name} holds {run.description.model}, which is not a model for the {task} task.")
        return run

    @classmethod
    def is_named_by(cls, name: str | Path) -> bool:
        """For an option that also takes other things, such as a pretrained model."""
        return name == "bundled" or _is_bundled(name) or str(name).startswith(SCHEME) or cls(name).exists

    @property
    def exists(self) -> bool:
        """Whether it has begun."""
        return self._has(DESCRIPTION)

    @cached_property
    def description(self) -> Description:
        """Checked, and with no path but those that this user's own training recorded."""
        if not self.exists:
            raise UserError(f"{self.folder} is not a run: it has no {DESCRIPTION}. Name the --out folder of `train`.")
        path = self.folder / DESCRIPTION
        stored = read_versioned(path, "run", VERSION)
        checked(path, stored, Description)
        if problem := oversized(stored):
            raise damaged(path, problem)
        checked(path, stored["config"], Sizes, "config")
        checked(path, stored["preprocessing"], Preprocessing, "preprocessing")
        stored["preprocessing"] = with_models_found(stored["preprocessing"], self.folder)
        # From `stored`, whose dictionaries name the file when they lack a key.
        description = Description(**{name: stored[name] for name in Description.__annotations__})
        if problem := mismatch(description):
            raise damaged(path, problem)
        return with_own_paths(description, path.read_bytes())

    @property
    def architecture(self) -> Architecture:
        """Of its model, which must be registered."""
        return architecture(self.description.model)

    @property
    def pretrained_part(self) -> "ModelFiles | None":
        """The backbone, encoder or vision-language model that it stands on."""
        from captionzoo.pretrained.hub import ModelFiles

        stored = self.description.preprocessing
        pinned = stored.get("backbone") or stored.get("encoder") or stored.get("describer")
        return ModelFiles(pinned["name"], pinned["revision"]) if pinned else None

    def check_settings(self, **kinds: type) -> None:
        """Refuses a stored `config`, `options` or `training` that does not fit the dataclass given under that name."""
        for part, kind in kinds.items():
            stored = getattr(self.description, part)
            checked(self.folder / DESCRIPTION, stored, kind, part)
            if unknown := stored.keys() - {item.name for item in fields(kind)}:
                raise damaged(
                    self.folder / DESCRIPTION, f"{part} has no setting {min(unknown)!r}", "upgrade captionzoo"
                )

    def best_weights(self) -> Arrays:
        """Before the first validation, the latest ones."""
        if self._has(BEST):
            return read_arrays(self.folder / BEST, mend="delete it to use the latest weights")[0]
        if not (state := self.load_latest()[0]):
            raise UserError(f"{self.folder} has no weights yet. Run its `train` command again.")
        return _averages(state)

    def load_model(self, weights: Arrays | None = None) -> "ZooModel":
        """In float32, whatever it was trained in, so that it gives the same output on any machine and when exported."""
        from captionzoo.checkpoints.weights import assign_all, named_variables, no_larger_than

        weights = weights or self.best_weights()
        model_class = self.architecture.load()
        self.check_settings(config=model_class.Config)
        try:
            config = model_class.Config(**self.description.config)
            with no_larger_than(weights):
                model = model_class.create(config)
        except UserError:
            raise
        except Exception as error:  # each backend has its own for impossible shapes
            cause = str(error).partition("\n")[0]
            raise damaged(self.folder / DESCRIPTION, f"its model cannot be built: {cause}") from error
        assign_all(named_variables(model), weights)
        return model

    def load_latest(self) -> tuple[Arrays, Progress]:
        """The newest checkpoint that is whole."""
        return self._newest_checkpoint()[1:]

    def resume(self) -> tuple[Arrays, Progress]:
        """Like `load_latest`, and mends what a fault has left. The folder must be claimed."""
        name, state, progress = self._newest_checkpoint()
        if not state and self._has(BEST):
            raise UserError(f"{self.folder} has no {LATEST} to go on from. Restore it, or {self._keep_best}.")
        if name == PREVIOUS:
            (self.folder / LATEST).unlink(missing_ok=True)  # or the next save would keep it in place of the good one
        if state and progress.best_step == progress.step:
            if not self._best_equals(_averages(state)):
                self.save_best(_averages(state))
            write_card(self.folder, self.description, progress)
        return state, progress

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one writer. It must be this run's, or new, or empty."""
        ours = self.exists or not self.folder.exists() or (self.folder.is_dir() and not self._foreign_files())
        if not ours:
            raise UserError(f"{self.folder} is not a run folder and is not empty. Pass another --out.")
        if self.exists:
            _ = self.description  # refuses another program's run.json before anything is written
        inside(self.folder, self.logs)
        is_new = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        busy = f"Another process is training in {self.folder}. Wait for it, or pass another --out."
        try:
            with locked(self.folder / LOCK, busy):
                self._clear_leftovers()
                try:
                    yield
                finally:
                    self._clear_leftovers()
        finally:
            if is_new:
                with suppress(OSError):
                    self.folder.rmdir()  # still empty, if the run was refused before it began

    def begin(self, description: Description) -> None:
        """Writes run.json, without the user's paths. The folder must be claimed."""
        copied = replace(description, preprocessing=with_models_copied(description.preprocessing, self.folder))
        write_versioned(self.folder / DESCRIPTION, "run", VERSION, asdict(without_paths(copied)))
        remember_paths(description, (self.folder / DESCRIPTION).read_bytes())

    def save_best(self, weights: Arrays) -> None:
        """The weights that every other command loads."""
        write_arrays(self.folder / BEST, weights)

    def save_latest(self, state: Arrays, progress: Progress) -> None:
        """At the best step so far, the averaged weights then become the best. `resume` makes up for a kill between."""
        if not all(np.isfinite(array).all() for array in state.values()):
            raise UserError(f"The weights are not finite at step {progress.step}; the last good ones are kept.")
        write_arrays(self.folder / LATEST, state, progress.to_json(), earlier=self.folder / PREVIOUS)
        if progress.best_step == progress.step:
            self.save_best(_averages(state))
            write_card(self.folder, self.description, progress)

    def pack(self, folder: str | Path) -> None:
        """Copies what inference needs, for shipping: the best weights in float16, and no path from this machine."""
        portable = {
            key: value for key, value in self.description.preprocessing.items() if key not in ("data", "source")
        }
        weights = self.best_weights()
        packed = Run(folder)
        with packed.claimed():
            packed.begin(without_paths(replace(self.description, preprocessing=portable)))
            for record in self.folder.glob("*.npz"):
                shutil.copyfile(inside(self._bounds, record), packed.folder / record.name)
            packed.save_best(
                {name: array.astype("float16") if array.dtype.kind == "f" else array for name, array in weights.items()}
            )

    @property
    def _keep_best(self) -> str:
        return f"start from the best weights with: train --from {self.folder} --out NEW"

    def _has(self, name: str) -> bool:
        return inside(self._bounds, self.folder / name).is_file()

    def _newest_checkpoint(self) -> tuple[str | None, Arrays, Progress]:
        faults = []
        for name in filter(self._has, (LATEST, PREVIOUS)):
            try:
                state, progress = self._read_checkpoint(name)
            except UserError as fault:
                faults.append(fault)
                continue
            if faults:
                log.warning("%s is damaged, so step %d is taken from %s.", self.folder / LATEST, progress.step, name)
            return name, state, progress
        if faults:
            raise faults[0]
        return None, {}, Progress()

    def _read_checkpoint(self, name: str) -> tuple[Arrays, Progress]:
        mend = self._keep_best if self._has(BEST) else "delete it to start afresh"
        state, progress = read_arrays(self.folder / name, mend)
        try:
            return state, Progress.from_json(progress)
        except (ValueError, TypeError):
            raise damaged(self.folder / name, "its progress cannot be read", mend) from None

    def _best_equals(self, weights: Arrays) -> bool:
        with suppress(UserError):
            best = self.best_weights() if self._has(BEST) else {}
            return all(np.array_equal(best.get(name, []), array) for name, array in weights.items())
        return False

    def _foreign_files(self) -> list[Path]:
        killed_while_copying = (COPIES,) if (self.folder / LOCK).exists() else ()
        return [
            path
            for path in self.folder.iterdir()
            if not path.name.startswith(SCRATCH_PREFIX) and path.name not in (LOCK, ".DS_Store", *killed_while_copying)
        ]

    def _clear_leftovers(self) -> None:
        for name in (DESCRIPTION, BEST, LATEST, CARD):
            for leftover in self.folder.glob(f"{SCRATCH_PREFIX}{name}*"):
                leftover.unlink()
        if not self.exists:
            shutil.rmtree(self.folder / COPIES, ignore_errors=True)


def _is_bundled(name: object) -> bool:
    return isinstance(name, str) and name in (f"bundled-{folder.name}" for folder in BUNDLED.iterdir())


def _averages(state: Arrays) -> Arrays:
    return {name.removeprefix("average/"): state[name] for name in state if name.startswith("average/")}
