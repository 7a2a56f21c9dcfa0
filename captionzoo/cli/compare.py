"""Compare captioners on the same held-out pictures, on one self-contained HTML page.

examples:
  captionzoo compare runs/perceiver runs/lstm --out report.html
  captionzoo compare runs/tuned bundled --data photos/ --split validation --out report.html
"""

import argparse
import logging

from captionzoo.cli.common import (
    add_json_option,
    add_reading_options,
    add_search_options,
    add_split_option,
    emit,
    import_tensorflow_quietly,
    reading_options,
    search_options,
)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help='a run folder, or "bundled"')
    parser.add_argument("--out", required=True, metavar="REPORT.html", help="a new file, or an earlier comparison")
    parser.add_argument("--data", metavar="SOURCE_OR_PREPARED", help="default: what the runs were trained on")
    add_split_option(parser)
    add_json_option(parser)
    add_search_options(parser)
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.captions.comparison import compare

    options = search_options(arguments) | {"reading": reading_options(arguments)}
    for figures in compare(arguments.runs, arguments.out, arguments.data, arguments.split, **options):
        emit(arguments, figures, "{run}: CIDEr {cider:.1f}, BLEU-4 {bleu4:.1f}".format(**figures))
    log.info("Wrote %s.", arguments.out)
