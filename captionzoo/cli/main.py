"""Finds the command and turns a user's mistake into one message.

A command is a module here with `add_arguments(parser)` and `run(arguments)`; its docstring is its help. It imports
anything slow inside `run`, so that help and usage errors are instant.
"""

import argparse
import importlib
import io
import logging
import sys
from collections.abc import Sequence

from captionzoo.errors import UserError, unknown_name

COMMANDS = {
    "demo": "train a captioner on drawn scenes, with no download",
    "models": "list the architectures",
    "prepare": "read, clean and split photos with their captions",
    "train": "train a model, or resume its run",
    "caption": "caption photos",
    "evaluate": "score a run on held-out data",
    "score": "score captions from any system",
    "compare": "compare runs on one HTML page",
    "export": "write a run as a SavedModel",
    "emotion": "name the emotion of sentences",
    "meme": "turn a sentence into a meme",
}


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0].startswith("-"):
        overview = argparse.ArgumentParser(prog="captionzoo", description="A model zoo for picture captions and memes.")
        commands = overview.add_subparsers(metavar="COMMAND", required=True)
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        overview.parse_args(words[:1])
    if words[0] not in COMMANDS:
        raise unknown_name("command", words[0], COMMANDS)
    command = importlib.import_module(f"captionzoo.cli.{words[0]}")
    parser = argparse.ArgumentParser(
        prog=f"captionzoo {words[0]}", description=command.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    command.add_arguments(parser)
    return command.run(parser.parse_intermixed_args(words[1:])) or 0


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a console that lacks a caption's characters
    log = logging.getLogger("captionzoo")
    handler, level, propagate = logging.StreamHandler(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # TensorFlow gives the root logger a handler of its own
    try:
        return _dispatch(sys.argv[1:] if words is None else words)
    except UserError as error:
        log.error("captionzoo: %s", error)
        return error.exit_status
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
