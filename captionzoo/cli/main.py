"""Finds the command and turns a user's mistake into one message.

A command is a module here with `add_arguments(parser)` and `run(arguments)`; its docstring is its help. It imports
anything slow inside `run`, so that help and usage errors are instant.
"""

import argparse
import importlib
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from types import ModuleType
from typing import NoReturn

from captionzoo import __version__
from captionzoo.cli.common import import_tensorflow_quietly
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.interruption import on_interruption
from captionzoo.runtime.precision import PRECISIONS, set_precision
from captionzoo.runtime.tuning import tune_process
from captionzoo.zoo.plugins import load_plugin

COMMANDS = {
    "demo": "train a captioner on drawn scenes, with no download",
    "models": "list the architectures",
    "prepare": "read, clean and split photos with their captions",
    "train": "train a model, or resume its run",
    "caption": "caption photos",
    "evaluate": "score a run on held-out data",
    "score": "score captions or posts from any system",
    "compare": "compare runs on one HTML page",
    "export": "write a run as a SavedModel or for LiteRT",
    "emotion": "name the emotion of sentences",
    "meme": "turn a sentence into a meme",
    "post": "write posts in a brand's voice, from a photo or a line",
    "brand": "draft a brand profile from past posts",
    "audit": "check a table's voice labels",
    "serve": "serve the web page and the HTTP API",
    "download": "fetch the default models, for use offline",
    "cache": "show or clear what is kept on disk",
}
TRAINING = ("demo", "train")
ANSWERING = ("caption", "evaluate", "score", "compare", "export", "emotion", "meme", "post", "audit", "serve")
WITHOUT_MODELS = ("demo", "prepare", "brand", "download", "cache")

EXAMPLES = """examples:
  captionzoo caption photo.jpg
  captionzoo post photo.jpg --voice sincerity --hashtag coffee
  captionzoo meme "The bus is late again" --out meme.png
  captionzoo serve
  captionzoo train --help
"""


class Parser(argparse.ArgumentParser):
    """One whose errors take a line."""

    def error(self, message: str) -> NoReturn:
        """Names the likeliest option or choice, and leaves the usage, which can fill a screen, to --help."""
        guesses = []
        if found := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            guesses = get_close_matches(found[1], re.findall(r"[\w-]+", found[2]), n=1)
        elif found := re.match(r"unrecognized arguments:.*? (--[\w-]+)", message):
            guesses = get_close_matches(found[1], re.findall(r"--[\w-]+", self.format_usage()), n=1, cutoff=0.7)
        advice = f'Did you mean "{guesses[0]}"?' if guesses else f"See `{self.prog} --help`."
        self.exit(UsageError.exit_status, f"{self.prog}: {message}. {advice}\n")


def parse(words: Sequence[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The command's module, and its arguments."""
    new_parser = partial(Parser, formatter_class=argparse.RawDescriptionHelpFormatter)
    if not words or words[0].startswith("-"):
        overview = new_parser("captionzoo", description="A model zoo for captions, posts and memes.", epilog=EXAMPLES)
        overview.add_argument("--version", action="version", version=f"captionzoo {__version__}")
        commands = overview.add_subparsers(title="commands", metavar="COMMAND")
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        overview.parse_args(words[:1])
        overview.exit(UsageError.exit_status, overview.format_help())
    if words[0] not in COMMANDS:
        raise unknown_name("command", words[0], COMMANDS)
    command = importlib.import_module(f"captionzoo.cli.{words[0]}")
    parser = new_parser(f"captionzoo {words[0]}", description=command.__doc__)
    command.add_arguments(parser)
    parser.set_defaults(plugin=[], answering=PRECISIONS[0])
    if words[0] not in WITHOUT_MODELS:
        parser.add_argument("--plugin", action="append", metavar="FILE_OR_MODULE", help="registers your own model")
    if words[0] in ANSWERING:
        parser.add_argument("--precision", choices=PRECISIONS, dest="answering", help="default: int8; float32 is exact")
    return command, parser.parse_intermixed_args(words[1:])


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 under any code page. A console that lacks a character gets its escape.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd but readable pictures
    log = logging.getLogger("captionzoo")
    handler, level, propagate = logging.StreamHandler(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # TensorFlow gives the root logger a handler of its own
    try:
        words = sys.argv[1:] if words is None else words
        command, arguments = parse(words)
        tune_process(training=words[0] in TRAINING)
        set_precision(arguments.answering)
        with on_interruption():
            if arguments.plugin:
                import_tensorflow_quietly()
            for plugin in arguments.plugin:
                load_plugin(plugin)
            return command.run(arguments) or 0
    except UserError as error:
        log.error("captionzoo: %s", error)
        return error.exit_status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails too
        return 1
    except OSError as error:
        log.error("captionzoo: %s", error)
        return 1
    except KeyboardInterrupt:
        log.error("captionzoo: interrupted.")
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
