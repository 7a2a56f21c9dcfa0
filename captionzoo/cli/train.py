"""Train a model. The same command resumes its run, and a larger budget goes on from where it ended.

examples:
  captionzoo train perceiver --data photos/ --out runs/mine --minutes 20
  captionzoo train vit-features --data photos/ --out runs/frozen --backbone facebook/dinov2-small
  captionzoo train vit-features --data photos/ --out runs/tuned --from bundled
  captionzoo train perceiver --data photos/ --out runs/wide --set width=256 --set latents=32
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from captionzoo.cli.common import (
    add_json_option,
    add_reading_options,
    at_least,
    emit,
    given,
    import_tensorflow_quietly,
    reading_options,
)
from captionzoo.errors import UsageError
from captionzoo.interruption import on_interruption
from captionzoo.trainers.config import OPTIMIZERS, PRECISIONS
from captionzoo.zoo.registry import PRESETS, architecture

NAMED_SETTINGS = (
    "seed",
    "batch_size",
    "accumulate",
    "objective",
    "optimizer",
    "learning_rate",
    "precision",
    "backbone",
    "views",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name from `captionzoo models`")
    parser.add_argument("--data", required=True, metavar="SOURCE_OR_PREPARED")
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    parser.add_argument("--preset", choices=PRESETS, default="small", help="tiny: tests; small: a laptop; large: a GPU")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=at_least(1), metavar="N", help="without a budget, the preset's epochs")
    budget.add_argument("--minutes", type=at_least(0.001, float), metavar="M")
    parser.add_argument("--from", dest="start_from", metavar="RUN", help='fine-tune this run, or "bundled"')
    parser.add_argument("--save-every", type=at_least(1), metavar="STEPS", help="default: every 45 seconds")
    parser.add_argument("--workers", type=at_least(0), metavar="N", help="input processes; default: only if needed")
    parser.add_argument("--profile", action="store_true", help="record a trace and print where the time went")
    parser.add_argument("--wandb", metavar="PROJECT", help="also log to Weights & Biases")
    add_json_option(parser)

    spread = parser.add_argument_group("several devices and machines (also TF_CONFIG; see docs/scaling.md)")
    spread.add_argument("--devices", type=at_least(1), metavar="N", help="GPUs of this machine; default 1")
    spread.add_argument("--input-service", metavar="HOST:PORT", help="take batches from this tf.data service")
    spread.add_argument(
        "--serve-input", metavar="HOST:PORT", help="make batches for it here, on an open port, instead of training"
    )

    settings = parser.add_argument_group("settings, laid over the preset")
    settings.add_argument("--seed", type=at_least(0), metavar="S")
    settings.add_argument("--batch-size", type=at_least(1), metavar="N")
    settings.add_argument("--accumulate", type=at_least(1), metavar="N", help="batches to a step")
    settings.add_argument("--objective", metavar="NAME", help="another than the task's default; see docs/training.md")
    settings.add_argument("--optimizer", choices=OPTIMIZERS)
    settings.add_argument("--learning-rate", type=float, metavar="RATE")
    settings.add_argument("--precision", choices=PRECISIONS)
    settings.add_argument("--backbone", metavar="NAME", help="a pretrained model, by hub name or folder")
    settings.add_argument("--views", type=at_least(1), metavar="N", help="cached augmentations, with a backbone")
    settings.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="any in docs/training.md")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    architecture(arguments.model)
    settings = given(arguments, NAMED_SETTINGS)
    for assignment in arguments.set:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f'--set takes NAME=VALUE, not "{assignment}".')
        settings[name.replace("-", "_")] = value

    if arguments.serve_input and not arguments.input_service:
        raise UsageError("--serve-input needs --input-service. On the service's first machine, give both one address.")
    job = given(arguments, ("preset", "start_from", "steps", "minutes"))
    job |= {"settings": settings, "reading": reading_options(arguments)}

    import_tensorflow_quietly()
    from captionzoo.cli.warm_up import warm_up
    from captionzoo.training import serve_input, train

    with on_interruption():
        if arguments.serve_input:
            serve_input(arguments.model, arguments.data, arguments.serve_input, arguments.input_service, **job)
        course = given(arguments, ("save_every", "workers", "devices", "input_service", "profile"))
        result = train(arguments.model, arguments.data, arguments.out, wandb_project=arguments.wandb, **job, **course)
    summary = f"{arguments.out}: step {result.step}, loss {result.loss:.3f}; best weights from step {result.best_step}"
    emit(arguments, asdict(result), summary)
    if result.step > result.first_step:
        warm_up(Path(arguments.out))
