"""List the architectures that `train` accepts.

examples:
  captionzoo models
  captionzoo models --json
"""

import argparse

from captionzoo.cli.common import add_json_option, emit
from captionzoo.zoo.registry import PRESETS, architectures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    for name, entry in architectures().items():
        result = {"model": name, "task": entry.task, "summary": entry.summary, "presets": PRESETS}
        emit(arguments, result, f"{name:<16}{entry.task:<9}{entry.summary}")
