"""Options and output that commands share."""

import argparse
import gc
import importlib
import json
import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.splits import ALIASES, SPLITS
from captionzoo.decoding.options import METHODS, SearchOptions
from captionzoo.runtime.backend import backend, backend_name
from captionzoo.runtime.quiet import hidden_stderr

LAYOUT_OPTIONS = {
    "layout": ("NAME", "table, coco, karpathy, flickr, lines, instagram or sidecar"),
    "image_column": ("NAME", "a name, a dotted path, or a number from 1"),
    "caption_column": ("NAME", "likewise; may be repeated"),
    "split_column": ("NAME", "likewise"),
    "captions": ("HOW", "whole: a cell or text file is one caption; lines: each of its lines is"),
    "caption_suffix": ("SUFFIX", ".caption (default) or .txt, where a picture has both"),
    "sheet": ("NAME", "of a spreadsheet, or the key of a JSON file"),
    "encoding": ("NAME", "of text files (default: detected)"),
}


def import_tensorflow_quietly() -> None:
    """Its C++ side writes notices to stderr while it loads, before it reads any log level. JAX needs no such care."""
    if backend_name() != "tensorflow":
        backend()  # says what is missing, before Keras fails on it
        return
    is_new = "tensorflow" not in sys.modules
    gc.disable()  # the import makes a million objects and frees none, yet the collector would search them many times
    try:
        with hidden_stderr():
            importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
    finally:
        if is_new:
            gc.freeze()
        gc.enable()


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """The option that `emit` follows."""
    parser.add_argument("--json", action="store_true", help="write one JSON object a line to stdout")


def emit(arguments: argparse.Namespace, result: dict[str, Any], readable: str) -> None:
    """Prints one result, as JSON or as text."""
    print(json.dumps(result) if arguments.json else readable, flush=True)


def at_least(lowest: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """An argparse type for a number with a lower bound."""

    def number(text: str) -> float:
        value = kind(text)
        if not lowest <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        return value

    return number


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Only the options that the user typed, so that defaults stand once, in the Python API."""
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def emit_figures(arguments: argparse.Namespace, figures: dict[str, Any]) -> None:
    """Prints named figures, and a confusion matrix as a grid."""
    width = max(map(len, figures)) + 2
    lines = [f"{name:<{width}}{_readable(value)}" for name, value in figures.items() if name != "confusion"]
    if confusion := figures.get("confusion"):
        grid = [["true \\ guessed", *next(iter(confusion.values()))]]
        grid += [[truth, *map(str, row.values())] for truth, row in confusion.items()]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines += ["", *("  ".join(map(str.rjust, cells, widths)) for cells in grid)]
    emit(arguments, figures, "\n".join(lines))


def _readable(figure: Any) -> str:
    if isinstance(figure, dict):
        return ", ".join(f"{name} {_readable(value)}" for name, value in figure.items())
    return f"{figure:.4g}" if isinstance(figure, float) else str(figure)


def add_split_option(parser: argparse.ArgumentParser) -> None:
    """It also takes the usual short names for validation."""

    def split(name: str) -> str:
        return ALIASES.get(name, name)

    parser.add_argument("--split", type=split, choices=SPLITS, default="test")


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """The options that `search_options` reads."""
    group = parser.add_argument_group("decoding")
    group.add_argument("--beams", type=at_least(1), metavar="K", help="default 3; 1 is greedy")
    group.add_argument("--method", choices=METHODS, help="default: beam")
    group.add_argument("--seed", type=at_least(0), metavar="S", help="for random-beam and sample")
    group.add_argument("--temperature", type=float, metavar="T")
    group.add_argument("--top-k", type=at_least(0), metavar="K")
    group.add_argument("--top-p", type=float, metavar="P")
    group.add_argument("--length-penalty", type=float, metavar="POWER", help="higher favours longer texts")
    group.add_argument("--min-length", type=at_least(0), metavar="TOKENS")
    group.add_argument("--max-length", type=at_least(1), metavar="TOKENS")
    group.add_argument("--no-repeat", type=at_least(0), metavar="N", help="no N tokens in a row come twice; default 4")


def search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Temperature, top-k and top-p only shape random draws, so alone they ask for sampling."""
    options = given(arguments, ["seed", *SearchOptions.__annotations__])
    if options.keys() & {"temperature", "top_k", "top_p"} and "method" not in options:
        return {"method": "sample", "beams": 1} | options
    return options


def add_layout_options(group: argparse._ArgumentGroup, prefix: str = "--") -> None:
    """Those that settle how pictures and their captions are read."""
    for name, (metavar, meaning) in LAYOUT_OPTIONS.items():
        action = "append" if name == "caption_column" else "store"
        group.add_argument(prefix + name.replace("_", "-"), action=action, metavar=metavar, help=meaning)


def add_vocabulary_options(group: argparse._ArgumentGroup) -> None:
    """Those that say how captions become tokens."""
    group.add_argument("--vocabulary", metavar="KIND", help="words, characters or subwords (default: by the script)")
    group.add_argument("--coverage", type=float, metavar="SHARE", help="of the training words (default: 0.99)")
    group.add_argument("--vocabulary-size", type=at_least(5), metavar="N", help="at most (subwords: 8000)")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """For a command that takes a source in place of a prepared folder."""
    group = parser.add_argument_group("reading a source (`prepare` has more)")
    group.add_argument("--images", type=lambda path: str(Path(path).resolve()), metavar="DIR")
    group.add_argument("--clean", choices=("plain", "social"))
    for column in ("text", "label"):
        group.add_argument(f"--{column}-column", metavar="NAME", help=f"where a table of sentences has its {column}s")
    add_layout_options(group)
    group.add_argument("--splits", metavar="RULE", help="given (default), seeded or all-test")
    add_vocabulary_options(group)


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    """The options that `evaluation_options` reads."""
    for add in (add_split_option, add_json_option, add_search_options, add_reading_options):
        add(parser)


def evaluation_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """As keywords for `evaluate` and `compare`."""
    return search_options(arguments) | {"split": arguments.split, "reading": reading_options(arguments)}


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the user gave of `add_reading_options`."""
    names = ("images", "clean", "text_column", "label_column", "splits", "vocabulary", "coverage", "vocabulary_size")
    return given(arguments, (*names, *LAYOUT_OPTIONS))
