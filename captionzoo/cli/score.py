"""Score captions or posts from any system.

Captions are what `caption` writes, a CSV, spreadsheet or JSON table of pictures and captions, or COCO results. One with
no reference is named, the rest are scored, and the status is 1.

Without --references, PREDICTIONS is a table of posts beside their briefs, such as `post --batch` writes.

examples:
  captionzoo score captions.jsonl --references photos/captions.csv
  captionzoo score results.json --references annotations/captions_val2017.json --metric cider --metric bleu4
  captionzoo score captions.jsonl --metric clipscore
  captionzoo score posts.xlsx --voice sincerity
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from captionzoo.cli.common import (
    LAYOUT_OPTIONS,
    add_json_option,
    add_layout_options,
    add_split_option,
    emit_figures,
    given,
)
from captionzoo.cli.measures import JUDGING, add_measure_options, emit_measures, measure_options
from captionzoo.errors import UsageError, unknown_name

TABLE_OPTIONS = ("image_column", "caption_column", "sheet", "encoding")
BRIEF_OPTIONS = ("briefs", "voice", "brand", "reference_column")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS")
    parser.add_argument("--references", metavar="SOURCE_OR_PREPARED", help="for captions; needs no pictures")
    parser.add_argument(
        "--metric",
        action="append",
        metavar="NAME",
        help="bleu4, cider, clipscore and others; for posts voice, cosine, clipscore or coverage",
    )
    parser.add_argument("--images", metavar="DIR", help="for CLIPScore, where the pictures are")
    add_split_option(parser)
    parser.set_defaults(split=None)
    parser.add_argument("--coco", metavar="FILE", help="also write the matched predictions as COCO results")
    add_json_option(parser)
    add_measure_options(parser, of_runs=False)
    briefs = parser.add_argument_group("the posts' briefs")
    briefs.add_argument("--briefs", metavar="FILE", help="their table, if the posts have only its ids")
    briefs.add_argument("--voice", metavar="V", help="for rows without one")
    briefs.add_argument("--brand", metavar="FILE", help="the profile that they were written with")
    briefs.add_argument("--reference-column", metavar="NAME", help="the real posts, for cosines")
    predictions = parser.add_argument_group("reading the predictions")
    for name in TABLE_OPTIONS:
        predictions.add_argument(f"--{name.replace('_', '-')}", metavar="NAME")
    add_layout_options(parser.add_argument_group("reading the references"), "--references-")


def run(arguments: argparse.Namespace) -> int:
    return _score_captions(arguments) if arguments.references else _score_posts(arguments)


def _score_captions(arguments: argparse.Namespace) -> int:
    _refuse(arguments, (*BRIEF_OPTIONS, *JUDGING, "encoder"), "is for posts, which are scored without --references")
    from captionzoo.evaluation.metrics import METRICS
    from captionzoo.evaluation.scoring import score

    asked = _metrics(arguments, (*METRICS, "clipscore"))
    clipscore = "clipscore" in asked or bool(arguments.scorer)
    reading = {name: getattr(arguments, f"references_{name}") for name in LAYOUT_OPTIONS}
    options = given(arguments, ("split", "coco", "scorer", "images", *TABLE_OPTIONS))
    figures = score(arguments.predictions, arguments.references, reading=reading, clipscore=clipscore, **options)
    hidden = set(METRICS).difference(asked or METRICS)
    emit_figures(arguments, {name: value for name, value in figures.items() if name not in hidden})
    return int(figures.get("unmatched", 0) > 0)


def _score_posts(arguments: argparse.Namespace) -> int:
    _refuse(arguments, ("split", "coco", *(f"references_{name}" for name in LAYOUT_OPTIONS)), "needs --references")
    from captionzoo.data_pipeline.readers import MissingColumnError
    from captionzoo.evaluation.metrics import METRICS
    from captionzoo.posts.metrics.measuring import POST_METRICS, Measurer
    from captionzoo.posts.metrics.scoring import read_written, require_briefs

    asked = _metrics(arguments, (*POST_METRICS, *METRICS))
    if for_captions := [name for name in asked if name in METRICS]:
        raise UsageError(f"--metric {for_captions[0]} needs --references.")
    try:
        written = read_written(
            Path(arguments.predictions), **given(arguments, (*BRIEF_OPTIONS, "images", *TABLE_OPTIONS))
        )
    except MissingColumnError:
        if asked != ["clipscore"]:
            raise
        return _score_captions(arguments)  # which also reads captions without a header
    if not asked:
        require_briefs(written, arguments.predictions)
    emit_measures(arguments, Measurer(asked, **measure_options(arguments)).measure(written).figures)
    return 0


def _refuse(arguments: argparse.Namespace, names: Sequence[str], why: str) -> None:
    for name in given(arguments, names):
        raise UsageError(f"--{name.replace('_', '-')} {why}.")


def _metrics(arguments: argparse.Namespace, names: Sequence[str]) -> list[str]:
    known = {_plain(name): name for name in names}
    for name in arguments.metric or ():
        if _plain(name) not in known:
            raise unknown_name("metric", name, names)
    return [known[_plain(name)] for name in arguments.metric or ()]


def _plain(name: str) -> str:
    """So that BLEU-4 and ROUGE-L can be typed as papers print them."""
    return re.sub(r"[-_ ]", "", name.lower())
