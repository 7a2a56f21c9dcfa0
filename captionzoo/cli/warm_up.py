"""Builds a new run's programs while its user is still waiting for `train`, so that the first answer comes at once."""

from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.runtime.backend import backend_name
from captionzoo.runtime.devices import on_gpu

SENTENCE = "The shop is open again"


def warm_up(folder: Path) -> None:
    """Only where programs are kept: for our own models, on a CPU, with TensorFlow to convert them."""
    run = Run(folder)
    if not (run.exists and run.architecture.is_built_in) or backend_name() != "tensorflow" or on_gpu():
        return
    match run.architecture.task:
        case "caption":
            captionzoo.Captioner.load(folder).prepare()
        case "emotion":
            captionzoo.EmotionClassifier.load(folder).classify(SENTENCE)
        case "meme":
            captionzoo.MemeCaptioner.load(folder).captions(SENTENCE)
        case "post":
            from captionzoo.inference.chat import DRAFTS
            from captionzoo.posts.brief import make_brief
            from captionzoo.posts.writers import load_writer

            load_writer(folder).write(make_brief(SENTENCE, "notice"), DRAFTS, seed=0)
