"""Score a run's best weights on held-out data.

examples:
  captionzoo evaluate runs/mine --data photos/
  captionzoo evaluate runs/mine --data photos/ --split validation --beams 5
"""

import argparse

from captionzoo.cli.common import (
    add_evaluation_options,
    emit_figures,
    evaluation_options,
    import_tensorflow_quietly,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--data", required=True, metavar="SOURCE_OR_PREPARED")
    add_evaluation_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.training import evaluate

    emit_figures(arguments, evaluate(arguments.run, arguments.data, **evaluation_options(arguments)))
