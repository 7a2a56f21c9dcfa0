"""Checks each backbone family's real weights against PyTorch, and prints errors and speeds as a Markdown table.

    python benchmarks/parity.py PHOTO... [--models NAME...]

Needs the `peers` extra and downloads 1.5 GB. Exits with 1 if a float32 error is over the tolerance.
"""

import argparse
import itertools
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

from captionzoo.data_pipeline.features import BackboneSpec
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.pretrained.backbones import backbone_program, load_backbone, load_text_tower, resolve_backbone
from captionzoo.pretrained.hub import WEIGHTS_FILE, ModelFiles

MODELS = [
    "google/siglip-base-patch16-224",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
]
TEXTS = ["A dog runs on the beach.", "Two  KIDS' black/white café <3", "", "a very long caption " * 30] * 4
TOLERANCE = 1e-4


def normalized(pictures: np.ndarray, mean: list[float], deviation: list[float]) -> torch.Tensor:
    return ((torch.tensor(pictures) / 255 - torch.tensor(mean)) / torch.tensor(deviation)).permute(0, 3, 1, 2)


def transformers_maps(files: ModelFiles, pictures: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """The pooled vector, and the patches as [pictures, width, rows, columns]."""
    settings = files.json("preprocessor_config.json")
    pixels = normalized(pictures, settings["image_mean"], settings["image_std"])
    model = transformers.AutoModel.from_pretrained(files.name, revision=files.revision)
    output = getattr(model, "vision_model", model)(pixel_values=pixels)
    hidden = output.last_hidden_state
    if model.config.model_type == "resnet":
        return output.pooler_output.flatten(1), hidden
    pooled, patches = (
        (output.pooler_output, hidden) if model.config.model_type == "siglip" else (hidden[:, 0], hidden[:, 1:])
    )
    return pooled, patches.mT.unflatten(2, (round(patches.shape[1] ** 0.5), -1))


def timm_resnet_maps(files: ModelFiles, pictures: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """timm's ResNet in plain PyTorch, because timm itself needs torchvision."""
    weights = load_file(files.path(WEIGHTS_FILE))
    settings = files.json("config.json")["pretrained_cfg"]

    def layer(maps: torch.Tensor, convolution: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{convolution}.weight"]
        maps = functional.conv2d(maps, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(
            maps, *(weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    maps = layer(normalized(pictures, settings["mean"], settings["std"]), "conv1", "bn1", stride=2).relu()
    maps = functional.max_pool2d(maps, 3, stride=2, padding=1)
    for stage, index in itertools.product(range(1, 5), range(36)):
        block, shortcut = f"layer{stage}.{index}", maps
        if f"{block}.conv1.weight" not in weights:
            continue
        stride = 2 if stage > 1 and index == 0 else 1
        if f"{block}.downsample.0.weight" in weights:
            shortcut = layer(maps, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        strides = [1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1]
        for part, part_stride in enumerate(strides, 1):
            maps = layer(maps, f"{block}.conv{part}", f"{block}.bn{part}", part_stride)
            maps = (maps + shortcut if part == len(strides) else maps).relu()
    return maps.mean((2, 3)), maps


def reference_features(spec: BackboneSpec, pictures: np.ndarray) -> np.ndarray:
    files = ModelFiles(spec.name, spec.revision)
    pooled, maps = (timm_resnet_maps if "pretrained_cfg" in files.json("config.json") else transformers_maps)(
        files, pictures
    )
    return torch.cat([pooled[:, None], functional.adaptive_avg_pool2d(maps, spec.grid).flatten(2).mT], 1).numpy()


def reference_text_features(spec: BackboneSpec) -> np.ndarray:
    tokenizer = transformers.AutoTokenizer.from_pretrained(spec.name, revision=spec.revision)
    ids = tokenizer(TEXTS, padding="max_length", truncation=True, return_tensors="pt").input_ids
    return transformers.SiglipTextModel.from_pretrained(spec.name, revision=spec.revision)(ids).pooler_output.numpy()


def report(name: str, inputs: Any, expected: np.ndarray, full: Callable, half: Callable) -> bool:
    found = np.asarray(full(inputs))
    full_error, half_error = (
        np.linalg.norm(ours - expected) / np.linalg.norm(expected) for ours in (found, half(inputs))
    )
    rate = len(inputs) / statistics.median(timeit.repeat(lambda: half(inputs), number=1, repeat=5))
    print(
        f"| {name} | {np.abs(found - expected).max():.0e} | {full_error:.0e} | {half_error:.1%} | {rate:.0f} |",
        flush=True,
    )
    return bool(full_error < TOLERANCE)


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    print("| model | largest difference, float32 | relative error, float32 | relative error, int8 | inputs/s |")
    print("|---|---|---|---|---|")
    passed = []
    for name in arguments.models:
        spec = resolve_backbone(name)
        pictures = np.stack([load_square(path, spec.picture_size) for path in arguments.photos])
        ours = load_backbone(spec), backbone_program(spec)
        passed.append(report(name, pictures, reference_features(spec, pictures), *ours))
        if "siglip" in name:
            towers = (load_text_tower(spec, precision) for precision in ("float32", None))
            passed.append(report(f"{name}, text", TEXTS, reference_text_features(spec), *towers))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
