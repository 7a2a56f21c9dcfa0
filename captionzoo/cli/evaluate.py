"""Score a run's best weights on held-out data.

examples:
  captionzoo evaluate runs/mine --data photos/
  captionzoo evaluate runs/mine --data photos/ --split validation --beams 5
"""

import argparse

from captionzoo.cli.common import (
    add_json_option,
    add_reading_options,
    add_search_options,
    add_split_option,
    emit_figures,
    import_tensorflow_quietly,
    reading_options,
    search_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--data", required=True, metavar="SOURCE_OR_PREPARED")
    add_split_option(parser)
    add_json_option(parser)
    add_search_options(parser)
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.training import evaluate

    options = search_options(arguments) | {"reading": reading_options(arguments)}
    emit_figures(arguments, evaluate(arguments.run, arguments.data, arguments.split, **options))
