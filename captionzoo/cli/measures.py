"""Options and output that the commands which measure posts share."""

import argparse
from typing import Any

from captionzoo.cli.common import at_least, emit_figures, given

JUDGING = ("judge", "judge_endpoint", "reasoned")


def add_judge_options(group: argparse._ActionsContainer) -> None:
    group.add_argument("--judge", metavar="NAME", help="of voice: a classifier's run or a chat model; default: bundled")
    group.add_argument("--judge-endpoint", metavar="URL", help="send the posts to this server, which runs --judge")
    group.add_argument("--reasoned", action="store_true", default=None, help="a local model votes ten times; slow")


def add_measure_options(parser: argparse.ArgumentParser, of_runs: bool = True) -> None:
    group = parser.add_argument_group("measuring posts")
    if of_runs:
        group.add_argument(
            "--metric",
            action="append",
            dest="metrics",
            metavar="NAME",
            help="voice, cosine, clipscore or coverage; default: all",
        )
        group.add_argument("--sample", type=at_least(1), metavar="N", help="briefs at most; default 50")
    add_judge_options(group)
    group.add_argument("--scorer", metavar="NAME", help="for CLIPScore: a CLIP, a SigLIP (default) or a scorer's run")
    group.add_argument("--encoder", metavar="NAME", help="for cosines; default: all-mpnet-base-v2")


def measure_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, vars(arguments).keys() & {*JUDGING, "scorer", "encoder", "metrics", "sample"})


def emit_measures(arguments: argparse.Namespace, figures: dict[str, Any]) -> None:
    """For a reader, each interval and count stands beside its figure."""
    if not arguments.json and "counts" in figures:
        figures = dict(figures)
        intervals, counts = figures.pop("intervals"), figures.pop("counts")
        for name, (low, high) in intervals.items():
            figures[name] = f"{figures[name]:.3f}  ({low:.3f} to {high:.3f}, of {counts[name]:,})"
    emit_figures(arguments, figures)
