"""Options and output that commands share."""

import argparse
import json
import math
from collections.abc import Callable
from typing import Any


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write one JSON object a line to stdout")


def emit(arguments: argparse.Namespace, result: dict[str, Any], readable: str) -> None:
    print(json.dumps(result) if arguments.json else readable, flush=True)


def at_least(lowest: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """An argparse type for a number with a lower bound."""

    def number(text: str) -> float:
        value = kind(text)
        if not lowest <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        return value

    return number
