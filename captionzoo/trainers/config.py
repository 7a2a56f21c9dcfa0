"""How to train, and for how long."""

import math
from dataclasses import dataclass
from typing import Any, get_type_hints

from captionzoo.errors import UsageError, unknown_name

OPTIMIZERS = ("adamw", "muon", "lamb", "radam")
PRECISIONS = ("auto", "float32", "mixed_bfloat16", "mixed_float16")
SWITCHES = ("auto", "on", "off")
OWN = "own:"  # and a name: how a run records an objective or optimizer that was handed to `train`


@dataclass(frozen=True)
class TrainingConfig:
    """The settings that every model's training has."""

    seed: int = 0
    epochs: int = 30  # the budget when none is given
    batch_size: int = 32
    accumulate: int = 1  # batches to a step
    buckets: int = 3  # batch lengths; each is compiled once
    objective: str = "default"  # or another that the model's task names
    optimizer: str = "adamw"
    learning_rate: float = 2e-3
    warmup: float = 0.05  # share of the budget
    weight_decay: float = 0.1
    clip_norm: float = 1.0
    label_smoothing: float = 0.1
    averaging: float = 0.999  # decay of the running average of weights that is validated and kept; 0 turns it off
    patience: int = 5  # validations without improvement before stopping; 0 never stops
    precision: str = "auto"
    xla: str = "auto"

    def __post_init__(self) -> None:
        for name, known in {"optimizer": OPTIMIZERS, "precision": PRECISIONS, "xla": SWITCHES}.items():
            if getattr(self, name) not in known and not (name == "optimizer" and self.optimizer.startswith(OWN)):
                raise unknown_name(f"{name} setting", getattr(self, name), known)
        for name in ("epochs", "batch_size", "accumulate", "learning_rate"):
            if getattr(self, name) <= 0:
                raise UsageError(f"{name} must be above 0.")
        for name in ("warmup", "label_smoothing", "averaging"):
            if getattr(self, name) >= 1:
                raise UsageError(f"{name} must be below 1.")

    def schedule(self, spent: float) -> float:
        """The share of the peak learning rate: a linear warm-up, then a linear decay to zero at the budget's end."""
        rising = spent / self.warmup if self.warmup else 1.0
        return max(0.0, min(rising, (1 - spent) / (1 - self.warmup)))


@dataclass(frozen=True)
class Budget:
    """Steps or minutes, counted over a whole run, however often it is resumed."""

    amount: float
    unit: str

    def spent(self, steps: float, seconds: float) -> float:
        """The share that is used up."""
        return (steps if self.unit == "steps" else seconds / 60) / self.amount

    def __str__(self) -> str:
        return f"{self.amount:.10g} {self.unit}"


def typed_settings(settings: dict[str, Any], configs: list[type]) -> dict[str, Any]:
    """Checks settings against the fields of the dataclasses that will take them, converting any given as text."""
    kinds = {name: kind for config in configs for name, kind in get_type_hints(config).items()}
    typed = {}
    for name, value in settings.items():
        if name not in kinds:
            raise unknown_name("setting", name, sorted(kinds))
        try:
            typed[name] = _convert(str(value), kinds[name])
        except (KeyError, ValueError):
            wanted = {bool: "true or false", int: "a whole number, 0 or more"}.get(kinds[name], "a number, 0 or more")
            raise UsageError(f'{name} must be {wanted}, not "{value}".') from None
    return typed


def _convert(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    if kind in (int, float) and not 0 <= kind(text) < math.inf:
        raise ValueError(text)
    return kind(text)
