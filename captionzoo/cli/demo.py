"""Draw scenes of shapes, train a Perceiver on them from scratch, and caption scenes that it never saw.

examples:
  captionzoo demo
  captionzoo demo --out elsewhere/
"""

import argparse
from pathlib import Path

from captionzoo.cli.common import add_json_option, emit, import_tensorflow_quietly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.cli.warm_up import warm_up
    from captionzoo.demo import demo

    result = demo(arguments.out)
    summary = f"{result['exactly_right']} of {result['scenes']} unseen scenes captioned exactly right."
    emit(arguments, result, f"{summary} See {result['sheet']}")
    warm_up(arguments.out / "run")
