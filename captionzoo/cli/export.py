"""Write a run as a SavedModel that loads with TensorFlow alone, with its preprocessing and decoding inside.

examples:
  captionzoo export runs/mine --out exports/mine
  captionzoo export bundled --out exports/bundled --beams 5
  captionzoo export runs/mine --out exports/small --format litert
"""

import argparse

from captionzoo.cli.common import add_json_option, add_search_options, emit, import_tensorflow_quietly, search_options
from captionzoo.interruption import on_interruption


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help='a run folder, or "bundled" for the bundled captioner')
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or an earlier export to replace")
    parser.add_argument("--format", choices=("savedmodel", "litert"), default="savedmodel")
    add_json_option(parser)
    add_search_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import_tensorflow_quietly()
    from captionzoo.exporting import export

    with on_interruption():
        about = export(arguments.run, arguments.out, format=arguments.format, **search_options(arguments))
    inputs, outputs = ", ".join(about["inputs"]), ", ".join(about["outputs"])
    readable = f"{arguments.out}: the model takes {inputs} and returns {outputs}"
    emit(arguments, {"folder": arguments.out} | about, readable)
