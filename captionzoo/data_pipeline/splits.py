"""The names that splits go by, and how every task carves those that its data lacks."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from captionzoo.errors import UserError

Group = TypeVar("Group")

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.1
ALIASES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(label: str, place: str, mend: str = "Mend it.") -> str | None:
    """The split that a cell names, or None for an empty one."""
    label = label.strip().lower()
    if label and label not in ALIASES:
        raise UserError(f'{place}: the split "{label}" is not train, validation or test. {mend}')
    return ALIASES.get(label)


def splits_in_name(name: str) -> list[str]:
    """Every split that a word of a file's name stands for."""
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    return [ALIASES[word] for word in words if word in ALIASES]


def split_in_name(name: str) -> str | None:
    """The last split in a name such as captions_val2017.json or Flickr_8k.devImages.txt."""
    return next(reversed(splits_in_name(name)), None)


def lacking(given: Collection[str | None]) -> tuple[str, ...]:
    """What to carve from train: validation if the data gives none, and test too if it holds nothing out."""
    return () if "validation" in given else ("validation",) if "test" in given else ("validation", "test")


def carve(
    shuffled: Iterable[Group], wanted: Iterable[str], room: int, size: Callable[[Group], int] = lambda group: 1
) -> dict[Group, str]:
    """Fills each wanted split, up to `room`, with the first groups that fit. A group is what must stay on one side."""
    left = dict.fromkeys(wanted, room)
    carved = {}
    for group in shuffled:
        if not any(left.values()):
            break
        if split := next((split for split in left if size(group) <= left[split]), None):
            carved[group] = split
            left[split] -= size(group)
    return carved
