"""What each technique gives the Perceiver's training, and how near that comes to the CPU's matrix-product rate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.speed.contest import Entry, contest, detail, in_own_process, late, ratio, wanted
from benchmarks.speed.training import PRECISIONS, SECONDS
from captionzoo import tune_process

TURNED_OFF: dict[str, dict[str, Any]] = {
    "float32": {"precision": "float32"},
    "full-softmax": {"sampled_softmax": False},
    "no-xla": {"xla": "off"},
    "stock-xla-flags": {"environment": {"XLA_FLAGS": ""}},
    "stock-allocator": {"environment": {"TF_CPU_ALLOCATOR_USE_BFC": "false"}},
    "one-bucket": {"buckets": 1},
    "one-batch-at-a-time": {"abreast": False},
    "one-caption-a-picture": {"packed": False},
}
NEED_BFLOAT16 = ("float32", "stock-xla-flags")
SIDE = 4096  # of the matrices


def run(data: Path, scratch: Path, only: Sequence[str] = (), sides: Sequence[str] = ()) -> None:
    in_use = [name for name in TURNED_OFF if "bfloat16" in PRECISIONS or name not in NEED_BFLOAT16]
    variants = {"captionzoo": {}} | {name: TURNED_OFF[name] for name in in_use if wanted(name, sides)}
    contestants = {name: late("ours:training", "perceiver", data, **settings) for name, settings in variants.items()}
    results = contest("technique", "captions", contestants, SECONDS)
    ours = results.pop("captionzoo")
    for name, result in results.items():
        ratio("technique", name, ours, [result])
    if not wanted("matrix-product", only):
        return

    folder = scratch / "perceiver"
    in_own_process(late("ours:hand_over_captioner", "perceiver", data, folder))
    gigaflops = in_own_process(late("pytorch.loop:flops_an_example", folder, "typical")) / 1e9
    products = {f"pytorch-{each}": late("techniques:pytorch_product", each) for each in PRECISIONS}
    for name, xla in {"tensorflow": False, "xla": True}.items():
        products |= {f"{name}-{each}": late("techniques:tensorflow_product", each, xla) for each in PRECISIONS}
    best = max(result.rate for result in contest("matrix-product", "GFLOP", products, seconds=0.5).values())
    reached = gigaflops * ours.rate
    detail(work="train", gigaflops_a_caption=gigaflops, gigaflops_a_second=reached, share_of_best=reached / best)


def pytorch_product(precision: str) -> Entry:
    import torch

    left, right, product = torch.randn(3, SIDE, SIDE, dtype=getattr(torch, precision))
    return Entry(lambda: _gigaflops(torch.matmul(left, right, out=product)), warm_up_calls=0)


def tensorflow_product(precision: str, xla: bool) -> Entry:
    tune_process()
    import tensorflow as tf

    left, right = tf.cast(tf.random.normal((2, SIDE, SIDE)), precision)
    multiply = tf.function(tf.matmul, autograph=False, jit_compile=xla)
    return Entry(lambda: _gigaflops(multiply(left, right).numpy()), warm_up_calls=0)


def _gigaflops(product: Any) -> float:
    return 2 * len(product) ** 3 / 1e9
