"""Fetch the default models now, so that captions, memes and posts work without a network. Sizes are shown first.

Each job then answers once, which builds its programs for this machine.

examples:
  captionzoo download
  captionzoo download caption meme
"""

import argparse

from captionzoo.cli.common import add_json_option, emit

SENTENCE = "The shop is open again"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="caption, meme or post; default: all")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.downloads import JOBS, download

    for model in download(*arguments.jobs):
        emit(arguments, {"model": model.name, "revision": model.revision}, f"{model.name} is on disk.")
    for job in arguments.jobs or JOBS:
        _answer_once(job)


def _answer_once(job: str) -> None:
    import numpy as np

    import captionzoo
    from captionzoo.inference.entailment import default_entailment_model

    picture = np.zeros((8, 8, 3), "uint8")
    if job == "caption":
        captionzoo.Captioner.load().prepare()
    elif job == "meme":
        captionzoo.EmotionClassifier.load().classify(SENTENCE)
        captionzoo.MemeCaptioner.load().captions(SENTENCE)
    else:
        captionzoo.PostMaker().write(picture, about=SENTENCE, voice="sincerity")
        default_entailment_model().relations([(SENTENCE, SENTENCE)])  # a post that repeats its line is not shown to it
