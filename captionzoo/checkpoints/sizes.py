"""The largest sizes that a user's settings or a run's description may ask for."""

import re
from typing import Any

# By the end of a setting's name. Far above any preset, yet low enough that refusing a model never takes long.
LIMITS = {
    "layers|repeats|depth|stages": 128,
    "grid|views|expansion": 256,
    "picture_size|loaded_size|patch_size": 1024,
    "max_tokens|max_words|longest_caption|accumulate|buckets": 4096,
    "width|units|filters|latents|heads|rank": 16_384,
}


def oversized(settings: dict[str, Any]) -> str | None:
    """Describes the first setting past its limit, also among nested ones."""
    for name, value in settings.items():
        if isinstance(value, dict) and (nested := oversized(value)):
            return nested
        for endings, limit in LIMITS.items():
            if isinstance(value, int | float) and not value <= limit and re.search(f"(^|_)({endings})$", name):
                return f"{name} is {value:,}, and the limit is {limit:,}"
    return None
