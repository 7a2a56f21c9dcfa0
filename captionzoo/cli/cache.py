"""Show or clear what is kept on disk to save time. It is all computed or downloaded again when it is needed.

Clear nothing while a run is training.

examples:
  captionzoo cache
  captionzoo cache --clear            what was computed; the downloaded models stay
  captionzoo cache --clear models     the default models, from the Hugging Face cache that other programs share
"""

import argparse
import logging

from captionzoo.cli.common import add_json_option, emit

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="models, or a folder's name as shown; default: all")
    parser.add_argument("--clear", action="store_true")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.caches import COMPUTED, entries

    found = list(entries(*arguments.kinds or (COMPUTED if arguments.clear else ())))
    for entry in found:
        if arguments.clear:
            entry.clear()
        result = {"kind": entry.kind, "name": entry.name, "path": str(entry.path), "bytes": entry.bytes}
        emit(arguments, result, f"{entry.bytes / 1e6:8,.0f} MB  {entry.name:<42}{entry.path}")
    total = sum(entry.bytes for entry in found) / 1e6
    log.info("%s MB %s.", f"{total:,.0f}", "cleared" if arguments.clear else "in all")
