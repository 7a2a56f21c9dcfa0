"""Decides a run's settings: the user's over the preset's, or over those of the run being fine-tuned or resumed."""

from dataclasses import asdict, fields, replace
from typing import Any

from captionzoo.checkpoints.run_folder import Description, Progress, Run
from captionzoo.errors import UsageError, UserError
from captionzoo.trainers.config import Budget, TrainingConfig

MACHINE_SETTINGS = {"precision", "xla"}  # a resumed run may change these, as it may its backend and device


def preset_settings(
    presets: dict[str, dict[str, Any]], preset: str, asked: dict[str, Any], parent: Run | None
) -> dict[str, Any]:
    """A fine-tuned model has its parent's shape, and learns at half the usual rate or as its objective says."""
    settings = dict(presets[preset])
    if preset == "small" and (
        asked.get("backbone") or (parent and parent.description.config.get("source") == "backbone")
    ):
        settings |= presets.get("frozen", {})
    if parent is None:
        return settings
    shape = asdict(
        parent.architecture.load().Config(**parent.description.config)
    )  # with the settings that are newer than the parent
    for name in (asked.keys() & shape.keys()) - {"dropout"}:
        if asked[name] != shape[name]:
            raise UsageError(f"{name} cannot change in fine-tuning: {parent.folder} has {shape[name]}.")
    halved = {"learning_rate": settings.get("learning_rate", TrainingConfig.learning_rate) / 2}
    return settings | shape | halved | presets.get(asked.get("objective", ""), {})


def settings_of(kind: type, settings: dict[str, Any]) -> dict[str, Any]:
    """Those that are fields of the dataclass."""
    return {item.name: settings[item.name] for item in fields(kind) if item.name in settings}


def stored_settings(description: Description) -> dict[str, Any]:
    """All that a run began with."""
    return description.config | description.options | description.training


def refuse_another_model(run: Run, model: str) -> None:
    """Comes before the run's settings are read, since they are those of its own model."""
    _refuse_differences(run, {"model": (run.description.model, model)})


def refuse_changes(run: Run, preset: str, asked: dict[str, Any], unasked: dict[str, Any]) -> None:
    """Compares only what the user asked for, then or now, so that a release with other defaults still resumes."""
    began = run.description
    stored = stored_settings(run.description)
    pairs: dict[str, tuple[Any, Any]] = {"preset": (began.preset, preset)}
    named = asked.keys() | began.asked.keys() | {"vectors"}  # a file is read only if the user names it
    for name in sorted(named - MACHINE_SETTINGS):
        pairs[name] = (stored.get(name, unasked.get(name)), (unasked | asked).get(name))
    _refuse_differences(run, pairs)


def _refuse_differences(run: Run, pairs: dict[str, tuple[Any, Any]]) -> None:
    if changes := [f"{name} was {before} and is now {now}" for name, (before, now) in pairs.items() if before != now]:
        raise UserError(f"{run.folder} cannot be resumed: {'; '.join(changes)}. Undo that, or pass another --out.")


def with_budget(progress: Progress, budget: Budget, run: Run) -> Progress:
    """A run's budget may grow, or change its unit."""
    earlier = Budget(**progress.budget) if progress.budget else None
    if earlier == budget:
        return progress
    if earlier and earlier.unit == budget.unit and earlier.amount > budget.amount:
        raise UserError(
            f"{run.folder} cannot be resumed: its budget was {earlier} and is now {budget}. It can only grow."
        )
    finished = budget.spent(progress.step, progress.seconds) >= 1
    return replace(progress, budget=asdict(budget), finished=finished, stale_validations=0)
