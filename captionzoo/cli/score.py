"""Score captions from any system. A prediction with no reference is named, the rest are scored, and the status is 1.

PREDICTIONS is what `caption` writes, a CSV, spreadsheet or JSON table of pictures and captions, or COCO results.

examples:
  captionzoo score captions.jsonl --references photos/captions.csv
  captionzoo score results.json --references annotations/captions_val2017.json --metric cider --metric bleu4
"""

import argparse
import re

from captionzoo.cli.common import add_json_option, add_split_option, emit_figures, given
from captionzoo.errors import unknown_name

TABLE_OPTIONS = ("image_column", "caption_column", "sheet", "encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS")
    parser.add_argument("--references", required=True, metavar="SOURCE_OR_PREPARED", help="needs no pictures")
    parser.add_argument("--metric", action="append", metavar="NAME", help="such as bleu4 or cider; default: all")
    add_split_option(parser)
    parser.set_defaults(split=None)
    parser.add_argument("--coco", metavar="FILE", help="also write the matched predictions as COCO results")
    add_json_option(parser)
    for whose, prefix in {"predictions": "--", "references": "--references-"}.items():
        group = parser.add_argument_group(f"reading the {whose}")
        for name in TABLE_OPTIONS:
            repeatable = (whose, name) == ("references", "caption_column")
            group.add_argument(
                prefix + name.replace("_", "-"), action="append" if repeatable else "store", metavar="NAME"
            )


def run(arguments: argparse.Namespace) -> int:
    from captionzoo.evaluation.metrics import METRICS
    from captionzoo.evaluation.scoring import score

    known = {_plain(name): name for name in METRICS}
    for name in arguments.metric or ():
        if _plain(name) not in known:
            raise unknown_name("metric", name, METRICS)
    hidden = set(METRICS) - {known[_plain(name)] for name in arguments.metric or METRICS}
    reading = {name: getattr(arguments, f"references_{name}") for name in TABLE_OPTIONS}
    options = given(arguments, ("split", "coco", *TABLE_OPTIONS))
    figures = score(arguments.predictions, arguments.references, reading=reading, **options)
    emit_figures(arguments, {name: value for name, value in figures.items() if name not in hidden})
    return int(figures["unmatched"] > 0)


def _plain(name: str) -> str:
    """So that BLEU-4 and ROUGE-L can be typed as papers print them."""
    return re.sub(r"[-_ ]", "", name.lower())
