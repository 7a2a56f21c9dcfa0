"""ResNets in the layouts of timm and transformers, and Keras's InceptionV3."""

import re
import sys
from contextlib import redirect_stdout

import keras
import numpy as np
from keras import ops

from captionzoo.errors import UserError
from captionzoo.pretrained.frozen import FrozenNetwork, Tensor, as_tokens, pad_pictures
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.weights import renamed

# Both layouts become "stem" or "STAGE.BLOCK.PART", then ".conv" or ".norm". timm counts from 1, transformers from 0.
WEIGHT_NAMES = {
    r"^resnet\.": "",
    r"^embedder\.embedder": "stem",
    r"^encoder\.stages\.(\d+)\.layers": r"\1",
    r"\.layer\.": ".",
    "convolution": "conv",
    "normalization": "norm",
    r"^(conv|bn)1": r"stem.\1",
    r"^layer": "",
    r"(conv|bn)(\d)": r"\2.\1",
    r"downsample\.0": "shortcut.conv",
    r"downsample\.1": "shortcut.norm",
    r"\bbn\b": "norm",
}
BATCH_NORM_EPSILON = 1e-5


class ResNet(FrozenNetwork):
    def __init__(self, files: ModelFiles, precision: str) -> None:
        weights = _fold_norms(dict(renamed(files.tensors(), WEIGHT_NAMES)))
        super().__init__(weights.items(), precision)
        places = sorted(tuple(map(int, name.split(".")[:3])) for name in weights if re.match(r"(\d+\.){3}bias", name))
        self.blocks: dict[str, list[str]] = {}
        self.halving = []
        for stage, block, part in places:
            self.blocks.setdefault(f"{stage}.{block}", []).append(f"{stage}.{block}.{part}")
            if block == 0 and stage != places[0][0]:
                self.halving.append(f"{stage}.{block}")

    def call(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        maps = ops.relu(self.convolve_centred(pictures, "stem", stride=2))
        maps = ops.max_pool(pad_pictures(maps, 1), 3, strides=2)  # after a ReLU, a margin of zeros never wins
        for block, parts in self.blocks.items():
            stride = 2 if block in self.halving else 1
            shortcut = maps
            if f"{block}.shortcut.weight" in self.tensors:
                shortcut = self.convolve_centred(maps, f"{block}.shortcut", stride)
            for part in parts[:-1]:
                # The stride belongs to the block's first 3x3 convolution, which is always the last but one.
                maps = ops.relu(self.convolve_centred(maps, part, stride if part == parts[-2] else 1))
            maps = ops.relu(shortcut + self.convolve_centred(maps, parts[-1], stride=1))
        return _pooled_and_patches(maps)

    def convolve_centred(self, maps: Tensor, name: str, stride: int) -> Tensor:
        return self.convolve(maps, name, stride, padding=self.tensors[f"{name}.weight"].shape[0] // 2)


def _fold_norms(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A frozen batch norm is a scale and a shift, so it becomes part of the convolution before it."""
    folded = {}
    for part in [name.removesuffix(".conv.weight") for name in weights if name.endswith(".conv.weight")]:
        scale = weights[f"{part}.norm.weight"] / np.sqrt(weights[f"{part}.norm.running_var"] + BATCH_NORM_EPSILON)
        folded[f"{part}.weight"] = weights[f"{part}.conv.weight"] * scale[:, None, None, None]
        folded[f"{part}.bias"] = weights[f"{part}.norm.bias"] - weights[f"{part}.norm.running_mean"] * scale
    return folded


class Inception(keras.layers.Layer):
    def __init__(self, weights_file: str | None, precision: str) -> None:
        """Without a file, Keras downloads its ImageNet weights."""
        super().__init__(dtype="float32", trainable=False)
        outer_policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)  # Keras Applications take no dtype
        try:
            with redirect_stdout(sys.stderr):  # where Keras shows the download's size and progress
                self.model = keras.applications.InceptionV3(include_top=False, weights=weights_file or "imagenet")
        except Exception as error:  # Keras reports a failed download as a bare Exception
            reason = str(error).partition("\n")[0]
            raise UserError(
                f"Cannot load InceptionV3's weights from {weights_file or 'Keras Applications'} ({reason}). "
                "Give as the backbone an .h5 file of InceptionV3(include_top=False) weights."
            ) from error
        finally:
            keras.config.set_dtype_policy(outer_policy)
        self.model.trainable = False
        self.built = True

    def call(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        return _pooled_and_patches(ops.cast(self.model(pictures, training=False), "float32"))


def _pooled_and_patches(maps: Tensor) -> tuple[Tensor, Tensor]:
    return ops.mean(maps, axis=(1, 2)), as_tokens(maps)
