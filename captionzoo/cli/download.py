"""Fetch the default models now, so that captions, memes and posts work without a network. Sizes are shown first.

examples:
  captionzoo download
  captionzoo download caption meme
"""

import argparse

from captionzoo.cli.common import add_json_option, emit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="caption, meme or post; default: all")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.downloads import download

    for model in download(*arguments.jobs):
        emit(arguments, {"model": model.name, "revision": model.revision}, f"{model.name} is on disk.")
