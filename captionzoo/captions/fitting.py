"""Fits a new captioner's preset to the budget and to the data's size. It does not depend on the machine."""

import math
from typing import Any

from captionzoo.captions.data import CROP_ROOM
from captionzoo.data_pipeline.prepared import PreparedData, is_prepared
from captionzoo.data_pipeline.preparing.cached import open_data
from captionzoo.trainers.config import Budget
from captionzoo.trainers.task import Request

PICTURES_A_MINUTE = {"small": 30_000, "large": 600_000}  # about what two cores, and a GPU, train on
LONG_FROM = 450_000  # pictures seen, from which `small` repays a sharper picture and a deeper CNN
LONG = {"picture_size": 96, "cnn_stages": 3, "cnn_width": 256}
FEW_PASSES, MANY_PASSES = 40, 160  # over the data; regularisation rises from none to all between them
REGULARISED = {"mixup": 0.4, "dropout": 0.1}


def fitted_settings(request: Request, preset: str, budget: Budget | None) -> dict[str, Any]:
    """What to lay over the preset. A backbone's features need neither a CNN nor many passes."""
    if preset not in PICTURES_A_MINUTE or request.options.backbone:
        return {}
    training = request.training
    picture_size = request.model_class.Config(**request.model_settings).picture_size
    settings: dict[str, Any] = {}
    passes: float = training.epochs
    if budget:
        each = PICTURES_A_MINUTE[preset] if budget.unit == "minutes" else training.batch_size * training.accumulate
        seen = budget.amount * each
        if preset == "small" and seen >= LONG_FROM and _may_enlarge(request):
            settings |= LONG
        stored_size = int(settings.get("picture_size", picture_size) * CROP_ROOM)
        passes = seen / len(open_data(request.data, request.reading, stored_size).split("train").pictures)
    strength = min(max(math.log(passes / FEW_PASSES, MANY_PASSES / FEW_PASSES), 0), 1)
    return settings | {name: round(most * strength, 2) for name, most in REGULARISED.items()}


def _may_enlarge(request: Request) -> bool:
    if request.asked.keys() & {"source", "patch_size", *LONG}:
        return False
    return not is_prepared(request.data) or PreparedData(request.data).picture_size >= LONG["picture_size"]
