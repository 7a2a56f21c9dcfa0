"""Score a run's best weights on held-out data.

examples:
  captionzoo evaluate runs/mine --data photos/
  captionzoo evaluate runs/mine --data photos/ --split validation --beams 5
  captionzoo evaluate runs/writer --data past-posts.csv --metric voice --metric coverage
"""

import argparse

from captionzoo.cli.common import (
    add_evaluation_options,
    evaluation_options,
    import_tensorflow_quietly,
)
from captionzoo.cli.measures import add_measure_options, emit_measures, measure_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a folder, bundled[-TASK] or hf://OWNER/NAME; several are an ensemble"
    )
    parser.add_argument("--data", required=True, metavar="SOURCE_OR_PREPARED")
    add_evaluation_options(parser)
    add_measure_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.training import evaluate

    options = evaluation_options(arguments) | measure_options(arguments)
    emit_measures(arguments, evaluate(arguments.runs, arguments.data, **options))
