"""Compare captioners on the same held-out pictures, on one self-contained HTML page.

examples:
  captionzoo compare runs/perceiver runs/lstm --out report.html
  captionzoo compare runs/tuned bundled --data photos/ --split validation --out report.html
"""

import argparse
import logging

from captionzoo.cli.common import (
    add_evaluation_options,
    emit,
    evaluation_options,
    import_tensorflow_quietly,
)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help='a run folder, or "bundled"')
    parser.add_argument("--out", required=True, metavar="REPORT.html", help="a new file, or an earlier comparison")
    parser.add_argument("--data", metavar="SOURCE_OR_PREPARED", help="default: what the runs were trained on")
    add_evaluation_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.captions.comparison import compare

    for figures in compare(arguments.runs, arguments.out, arguments.data, **evaluation_options(arguments)):
        emit(arguments, figures, "{run}: CIDEr {cider:.1f}, BLEU-4 {bleu4:.1f}".format(**figures))
    log.info("Wrote %s.", arguments.out)
