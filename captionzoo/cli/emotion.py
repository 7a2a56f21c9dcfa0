"""Name the emotion of sentences, or whatever labels a run was trained on.

examples:
  captionzoo emotion "The last train left without me"
  captionzoo emotion "Free cake!" "Who moved my chair?" --run runs/mine --json
  captionzoo emotion -- "-5 degrees and the bus is late"
"""

import argparse
from dataclasses import asdict

from captionzoo.cli.common import add_json_option, emit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", nargs="+", metavar="TEXT")
    parser.add_argument("--run", help="a run folder; default: the bundled classifier")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.data_pipeline.readers.labelled import check_texts
    from captionzoo.inference.classifier import EmotionClassifier

    check_texts(arguments.texts)  # a mistake should not wait for a download
    emotions = EmotionClassifier.load(arguments.run).classify(arguments.texts)
    for text, emotion in zip(arguments.texts, emotions, strict=True):
        readable = f"{emotion.label}\t{emotion.scores[emotion.label]:.2f}\t{' '.join(text.split())}"
        emit(arguments, {"text": text} | asdict(emotion), readable)
