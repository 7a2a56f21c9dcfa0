"""Check a table's voice labels with a judge. `train --set audit=bundled` drops the posts that it disagrees with.

examples:
  captionzoo audit past-posts.csv
  captionzoo audit past-posts.xlsx --out judged.xlsx --judge HuggingFaceTB/SmolLM2-1.7B-Instruct
"""

import argparse

from captionzoo.cli.common import add_json_option, emit_figures, given
from captionzoo.cli.measures import JUDGING, add_judge_options

READING = ("text_column", "label_column", "encoding", "sheet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="posts with their voices")
    parser.add_argument("--out", metavar="FILE", help="a new file: the table, with the judge's verdict in each row")
    add_judge_options(parser)
    for name in READING:
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="NAME")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.posts.metrics.audit import audit

    emit_figures(arguments, audit(arguments.table, arguments.out, **given(arguments, (*READING, *JUDGING))))
