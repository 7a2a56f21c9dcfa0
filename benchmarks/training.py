"""Training speed of the small Perceiver beside its peers, in real captions a second.

    python benchmarks/training.py FLICKR8K [ROW...]

The rows take turns in one process, after compiling. Ours pay for their input; the peers' batches are made beforehand.
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import cpuinfo
import keras
import numpy as np
import tensorflow as tf
import torch
from torch_perceiver import TorchPerceiver

from captionzoo.checkpoints.weights import weight_arrays
from captionzoo.data_pipeline.loader import Feed
from captionzoo.data_pipeline.packing import pack_texts
from captionzoo.hardware import fastest_precision, tune_xla
from captionzoo.trainers.losses import next_token_loss
from captionzoo.trainers.sitting import build_learner
from captionzoo.training import plan_job

ROUNDS, SECONDS_A_TURN = 5, 2
PADDED_BATCH, PADDED_LENGTH = 128, 24  # longer captions, about 1 in 100, are cut
RATIOS = [
    ("train", "pytorch", "captionzoo", ["pytorch-bfloat16", "pytorch-float32"]),
    ("train-same-batches", "pytorch", "captionzoo-same-batches", ["pytorch-same-batches"]),
    ("train", "eager", "captionzoo", ["eager"]),
]

Step = Callable[[], float]  # trains once and returns the number of captions


class Contest:
    def __init__(self, data: Path, stack: ExitStack) -> None:
        self.data, self.stack = data, stack
        self.request, self.job = plan_job("perceiver", data)
        self.weights = weight_arrays(self.request.model_class.create(self.job.model_config))
        self.waited: dict[str, float] = {}
        packed = [self.job.training_batches.batch(index) for index in range(60)]
        middle = statistics.median_low(batch["tokens"].shape[1] for batch in packed)
        self.packed = [batch for batch in packed if batch["tokens"].shape[1] == middle]
        self.padded = [self.padded_batch(np.random.default_rng(index)) for index in range(16)]

    def padded_batch(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """An ordinary loader's batch: (picture, caption) pairs, padded to one length."""
        rows, source = self.job.training_batches.rows, self.job.training_batches.source
        chosen = rng.choice(len(rows.lengths), PADDED_BATCH)
        texts = [[captions[rng.integers(len(captions))]] for captions in map(rows.captions, chosen)]
        pictures = source.varied(rows.pictures[chosen], rows.may_mirror[chosen], rng)
        return pack_texts(texts, PADDED_LENGTH, PADDED_LENGTH - 1) | {"pictures": pictures}

    def ours(self, name: str, workers: int | None = None, **settings: Any) -> Step:
        request, job = plan_job("perceiver", self.data, **settings)
        learner = build_learner(request, job)
        feed = self.stack.enter_context(closing(Feed(job.training_batches, 0, workers)))

        def step() -> float:
            began = time.perf_counter()
            batches = [next(feed) for _ in range(request.training.accumulate)]
            self.waited[name] = self.waited.get(name, 0.0) + time.perf_counter() - began
            return learner.step(batches, 1e-3).examples

        return step

    def ours_on_same_batches(self) -> Step:
        learner, batches = build_learner(self.request, self.job), itertools.cycle(self.packed)
        return lambda: learner.step([next(batches), next(batches)], 1e-3).examples

    def eager(self) -> Step:
        model, batches = self.request.model_class.create(self.job.model_config), itertools.cycle(self.padded)
        optimizer = keras.optimizers.AdamW(1e-3, global_clipnorm=1.0)

        def step() -> float:
            batch = next(batches)
            with tf.GradientTape() as tape:
                sums = next_token_loss(model(batch | self.job.constants), batch, smoothing=0.1, training=True)
                loss = sums.loss / sums.count
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
            return PADDED_BATCH

        return step

    def pytorch(self, *, bfloat16: bool, same_batches: bool = False) -> Step:
        model = TorchPerceiver(self.job.model_config, self.weights)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
        source = self.packed if same_batches else self.padded
        batches = itertools.cycle([{name: torch.tensor(array) for name, array in batch.items()} for batch in source])
        entropy = partial(torch.nn.functional.cross_entropy, ignore_index=0, label_smoothing=0.1)
        body = torch.compile(model, dynamic=False)
        head = torch.compile(lambda hidden, targets: entropy(model.logits(hidden), targets))

        def padded_loss(batch: dict[str, torch.Tensor]) -> torch.Tensor:
            real = batch["targets"] != 0  # no logits for padding
            return head(body(batch["pictures"], batch["tokens"])[real], batch["targets"][real].long())

        @torch.compile(dynamic=False)
        def packed_loss(batch: dict[str, torch.Tensor]) -> torch.Tensor:
            logits = model.logits(model(batch["pictures"], batch["tokens"], batch["positions"]), batch["shortlist"])
            return entropy((logits + batch["shortlist_log_weights"]).flatten(0, 1), batch["targets"].flatten().long())

        def step() -> float:
            captions = 0
            for batch in itertools.islice(batches, 2 if same_batches else 1):
                with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                    loss = (packed_loss if same_batches else padded_loss)(batch)
                loss.backward()
                captions += int(((batch["positions"] == 0) & (batch["targets"] != 0)).sum())
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            return captions

        return step

    def check_that_logits_agree(self) -> float:
        batch, config = self.packed[0], self.job.model_config
        ours = self.request.model_class.create(config)
        peer = TorchPerceiver(config, weight_arrays(ours))
        hidden = peer(*(torch.tensor(batch[name]) for name in ("pictures", "tokens", "positions")))
        theirs = peer.logits(hidden, torch.tensor(batch["shortlist"])).detach().numpy()
        error = float(np.abs(ours(batch | self.job.constants).numpy() - theirs).max())
        if error > 1e-3:
            raise SystemExit(f"The PyTorch model is not the same model: logits differ by {error}.")
        return error


def main(data: Path, chosen: list[str]) -> None:
    tune_xla()
    with ExitStack() as stack:
        contest = Contest(data, stack)
        variants: dict[str, dict[str, Any]] = {
            "captionzoo": {},
            "captionzoo-full-softmax": {"sampled_softmax": False},
            "captionzoo-float32": {"precision": "float32"},
            "captionzoo-2-workers": {"workers": 2},
        }
        rows: dict[str, Callable[[], Step]] = {name: partial(contest.ours, name, **variants[name]) for name in variants}
        rows |= {
            "captionzoo-same-batches": contest.ours_on_same_batches,
            "pytorch-bfloat16": partial(contest.pytorch, bfloat16=True),
            "pytorch-float32": partial(contest.pytorch, bfloat16=False),
            "pytorch-same-batches": partial(
                contest.pytorch, bfloat16=fastest_precision() != "float32", same_batches=True
            ),
            "eager": contest.eager,
        }
        versions = {"tensorflow": tf.__version__, "keras": keras.__version__, "torch": torch.__version__}
        cpu = cpuinfo.get_cpu_info()["brand_raw"]
        print(json.dumps({"cpu": cpu, **versions, "logits_differ_by": contest.check_that_logits_agree()}), flush=True)

        steps, warm_up = {name: rows[name]() for name in chosen or rows}, {}
        for name, step in steps.items():
            began = time.perf_counter()
            for _ in range(12 if name in variants else 3):  # enough to meet every shape
                step()
            warm_up[name] = time.perf_counter() - began
        contest.waited.clear()
        turns = [{name: _take_turn(step) for name, step in steps.items()} for _ in range(ROUNDS)]

    medians = {}
    for name in steps:
        rates = sorted(round(turn[name][0] / turn[name][1]) for turn in turns)
        medians[name] = statistics.median(rates)
        row = {"row": name, "captions_per_second": medians[name], "range": [rates[0], rates[-1]]}
        if name in contest.waited:
            row["waiting_for_input"] = round(contest.waited[name] / sum(turn[name][1] for turn in turns), 3)
        print(json.dumps(row | {"warm_up_seconds": round(warm_up[name])}))
    for work, against, ours, theirs in RATIOS:
        if medians.keys() >= {ours, *theirs}:
            ratio = medians[ours] / max(medians[name] for name in theirs)
            print(json.dumps({"work": work, "against": against, "ratio": round(ratio, 2)}))


def _take_turn(step: Step) -> tuple[float, float]:
    time.sleep(0.3)  # lets the last row's threads stop spinning
    began, captions = time.perf_counter(), 0.0
    while (seconds := time.perf_counter() - began) < SECONDS_A_TURN:
        captions += step()
    return captions, seconds


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
