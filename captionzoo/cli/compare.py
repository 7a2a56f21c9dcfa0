"""Compare captioners on the same held-out pictures, or writers on the same briefs, on one self-contained HTML page.

examples:
  captionzoo compare runs/perceiver runs/lstm --out report.html
  captionzoo compare runs/tuned bundled --data photos/ --split validation --out report.html
  captionzoo compare runs/writer bundled --data past-posts.csv --out report.html
  captionzoo compare old-posts.csv new-posts.csv --out report.html
"""

import argparse
import logging

from captionzoo.cli.common import (
    add_evaluation_options,
    emit,
    evaluation_options,
    import_tensorflow_quietly,
)
from captionzoo.cli.measures import add_measure_options, measure_options

log = logging.getLogger(__name__)

HEADLINES = {
    "cider": "CIDEr {:.1f}",
    "bleu4": "BLEU-4 {:.1f}",
    "accuracy": "voice {:.0%}",
    "cosine": "cosine {:.3f}",
    "clipscore": "CLIPScore {:.3f}",
    "posts": "{:,} posts",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help='a folder, "bundled", hf://OWNER/NAME, or a table of posts'
    )
    parser.add_argument("--out", required=True, metavar="REPORT.html", help="a new file, or an earlier comparison")
    parser.add_argument("--data", metavar="SOURCE_OR_PREPARED", help="default: what the runs were trained on")
    add_evaluation_options(parser)
    add_measure_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.comparing import compare

    options = evaluation_options(arguments) | measure_options(arguments)
    for figures in compare(arguments.runs, arguments.out, arguments.data, **options):
        headlines = (form.format(figures[key]) for key, form in HEADLINES.items() if key in figures)
        emit(arguments, figures, f"{figures['run']}: {', '.join(headlines)}")
    log.info("Wrote %s.", arguments.out)
