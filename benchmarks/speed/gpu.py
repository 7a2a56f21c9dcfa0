"""The large Perceiver on one GPU, with JAX: python -m benchmarks.speed.gpu FLICKR8K [--only PATTERN]...

gpu-train               ours as `train` runs it, input included, against the same model in compiled PyTorch with
                        bfloat16, on an ordinary loader's padded batches that already lie on the card
gpu-train-same-batches  both sides on our packed batches, on the card
gpu-input               the share of a step that the card waits for input: what the same steps gain when their batches
                        lie there beforehand
gpu-beam-1, -256        the decoder alone with three beams, as in beam.py, against transformers in its faster precision
"""

import argparse
import itertools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.speed import beam, beam_peers
from benchmarks.speed.contest import Entry, contest, detail, in_own_process, late, ratio, wanted
from benchmarks.speed.handover import LEARNING_RATE, Sample
from captionzoo.checkpoints.run_folder import Run
from captionzoo.runtime.devices import gpus, has_nvidia_card

MODEL = "perceiver"
PADDED_ROWS = 512  # about as many captions as a step of ours has
STEPS_AHEAD = 25  # as in `train`
PICTURES = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", default=[], metavar="PATTERN", help="of the works' names")
    parser.add_argument("--preset", default="large")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    arguments = parser.parse_args()
    os.environ |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # the contestants share the card
    device = "cuda" if has_nvidia_card() else "cpu"

    with TemporaryDirectory() as scratch:
        folder, job = Path(scratch), (arguments.data, arguments.preset)
        detail(device=in_own_process(hand_over, *job, folder))
        trainers = {
            "gpu-train": ("fed", "padded"),
            "gpu-train-same-batches": ("same", "same"),
        }
        for work, (own, theirs) in trainers.items():
            if wanted(work, arguments.only):
                peer = late("pytorch.loop:training", folder / "run", theirs, "bfloat16", True, device)
                sides = {"captionzoo": late("gpu:training", *job, own, folder), "pytorch": peer}
                results = contest(work, "captions", sides, arguments.seconds)
                ratio(work, "pytorch", results["captionzoo"], [results["pytorch"]])
        if wanted("gpu-input", arguments.only):
            sides = {name: late("gpu:training", *job, name, folder) for name in ("fed", "ready")}
            results = contest("gpu-input", "captions", sides, arguments.seconds)
            detail(work="gpu-input", share_waiting=1 - results["fed"].rate / results["ready"].rate)
        for batch in (1, PICTURES):
            if wanted(work := f"gpu-beam-{batch}", arguments.only):
                peers = {
                    each: late("gpu:transformers", folder, batch, each, device) for each in ("float32", "bfloat16")
                }
                sides = {"captionzoo": late("beam:ours", folder, batch, "float32"), **peers}
                results = contest(work, "pictures", sides, arguments.seconds)
                beam.check_agreement(work, "transformers float32", results["captionzoo"], results["float32"])
                ratio(work, "transformers", results["captionzoo"], [results[each] for each in peers])


def hand_over(data: Path, preset: str, folder: Path) -> str:
    """Writes the weights, batches and memories that every side uses. Returns the card's name."""
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # since PyTorch's model is checked against these logits
    from benchmarks.speed import ours

    ours.hand_over_captioner(MODEL, data, folder / "run", PADDED_ROWS, preset=preset)
    run = Run(folder / "run")
    config = run.description.config
    np.savez(folder / "weights.npz", **run.best_weights())
    (folder / "config.json").write_text(json.dumps(config))
    shape = (PICTURES, config["latents"], config["width"])
    np.save(folder / "memories.npy", np.random.default_rng(0).standard_normal(shape, "float32"))
    return gpus()[0].name if gpus() else "CPU"


def training(data: Path, preset: str, batches: str, folder: Path) -> Entry:
    """`batches` are "fed" as in `train`, the same ones "ready" on the card, or the "same" as PyTorch gets."""
    from captionzoo.data_pipeline.batching.loader import Feed
    from captionzoo.trainers.device_input import augmenting_on_device
    from captionzoo.trainers.losses import Sums
    from captionzoo.trainers.trainer import Trainer
    from captionzoo.training import plan_job

    request, job = plan_job(MODEL, data, preset)
    trainer = Trainer(request, job if batches == "same" else augmenting_on_device(job))
    place, accumulate = trainer.cluster.place_batch, request.training.accumulate
    epoch = range(trainer.share.batches_per_epoch)
    sources: dict[str, Callable[[], Iterator[Any]]] = {
        "fed": lambda: Feed(trainer.share, 0, None, place),
        "ready": lambda: itertools.cycle([place(trainer.share.batch(index)) for index in epoch]),
        "same": lambda: itertools.cycle(map(place, itertools.chain(*Sample.load(folder / "run", "same").steps))),
    }
    coming = sources[batches]()

    def work() -> float:
        steps = [
            trainer.train_step([next(coming) for _ in range(accumulate)], LEARNING_RATE) for _ in range(STEPS_AHEAD)
        ]
        return sum(Sums(*np.asarray(sums).tolist()).examples for sums in steps)

    return Entry(work, warm_up_calls=4)  # past every shape, and past the feed's choice of workers


def transformers(folder: Path, batch: int, dtype: str, device: str) -> Entry:
    import torch

    torch.set_default_device(device)
    return beam_peers.transformers(folder, batch, dtype, threads=1)


if __name__ == "__main__":
    main()
