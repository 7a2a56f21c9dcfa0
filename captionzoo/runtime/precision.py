"""How exactly models answer."""

from captionzoo.errors import unknown_name

PRECISIONS = ("int8", "float32")

_precision = PRECISIONS[0]


def set_precision(precision: str) -> None:
    """Sets how the models loaded from now on multiply on a CPU: in "int8", the default, or exactly, in "float32"."""
    global _precision
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    _precision = precision


def answering_precision() -> str:
    """What `set_precision` last set."""
    return _precision
