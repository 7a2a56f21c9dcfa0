"""Trains a twin as we train its original, except that it is spared the running average of weights."""

import sys
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.contest import Entry, detail
from benchmarks.speed.handover import LEARNING_RATE, Sample
from benchmarks.speed.pytorch.captioners import CnnLstm, Perceiver, VitFeatures
from benchmarks.speed.pytorch.classifiers import CLASSIFIERS
from benchmarks.speed.pytorch.gru import GruAttention
from benchmarks.speed.pytorch.muon import Muon
from benchmarks.speed.pytorch.twin import Batch, Twin, as_tensors
from captionzoo.checkpoints.run_folder import Run

TWINS = CLASSIFIERS | {
    "perceiver": Perceiver,
    "vit-features": VitFeatures,
    "cnn-lstm": CnnLstm,
    "gru-attention": GruAttention,
}
MAX_DISAGREEMENT = 1e-3


def training(folder: Path, sample_name: str, precision: str, compiled: bool, device: str = "cpu") -> Entry:
    twin, steps, examples = checked_twin(folder, sample_name)
    twin.to(device)
    steps = [[{name: tensor.to(device) for name, tensor in batch.items()} for batch in batches] for batches in steps]
    on_gpu = device == "cuda"
    if on_gpu:
        torch.set_default_device(device)
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
    twin.for_training(precision, compiled)
    settings = Run(folder).description.training
    learned = [each for each in twin.parameters() if each.requires_grad]
    optimizers = _optimizers(twin, settings["optimizer"], settings["weight_decay"], precision)

    def work() -> int:
        for batches in steps:
            for batch in batches:
                with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
                    loss = twin.loss(batch)
                loss.backward()
            torch.nn.utils.clip_grad_norm_(learned, settings["clip_norm"], error_if_nonfinite=not on_gpu, foreach=True)
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        if on_gpu:
            torch.cuda.synchronize()
        return examples

    return Entry(work, warm_up_calls=1)


def _optimizers(twin: Twin, name: str, weight_decay: float, precision: str) -> list[torch.optim.Optimizer]:
    learned = {name: each for name, each in twin.named_parameters() if each.requires_grad}
    kernels = [learned.pop(each) for each in list(learned) if name == "muon" and each.endswith("kernel")]
    adamw = torch.optim.AdamW(learned.values(), LEARNING_RATE, weight_decay=weight_decay, fused=True)
    return [adamw, Muon(kernels, LEARNING_RATE, weight_decay, getattr(torch, precision))] if kernels else [adamw]


def flops_an_example(folder: Path, sample_name: str) -> float:
    """Of matrix products and convolutions, forwards and backwards, for each real example."""
    twin, steps, examples = checked_twin(folder, sample_name)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:  # it cannot see into a fused kernel
        for batches in steps:
            sum(map(twin.loss, batches)).backward()
    return counter.get_total_flops() / examples


def checked_twin(folder: Path, sample_name: str) -> tuple[Twin, list[list[Batch]], int]:
    run, sample = Run(folder), Sample.load(folder, sample_name)
    twin = TWINS[run.description.model](run).eval()
    steps = [[as_tensors(batch) for batch in batches] for batches in sample.steps]
    with torch.no_grad():
        error = sample.disagreement(twin(steps[0][0]).numpy())
    detail(twin=run.description.model, batches=sample_name, disagreement=error)
    if not error <= MAX_DISAGREEMENT:
        raise SystemExit(f"PyTorch's {run.description.model} is not the same model as ours.")
    assert "tensorflow" not in sys.modules, "its threads would slow PyTorch down"
    return twin, steps, sample.examples
