"""CLIP's two towers (Radford et al., 2021). Each gives one vector, in the space that they share."""

import numpy as np
from keras import ops

from captionzoo.pretrained.frozen import Tensor
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.settings import CLIP_PADDING, clip_config
from captionzoo.pretrained.vision_transformers import WEIGHT_NAMES, Encoder
from captionzoo.pretrained.weights import Weights, renamed


class ClipPictureTower(Encoder):
    """Takes [pictures, size, size, 3], from 0 to 255."""

    def __init__(self, files: ModelFiles, precision: str) -> None:
        config, pixels = clip_config(files, "vision"), files.json("preprocessor_config.json")
        super().__init__(_weights(files, "vision_model.", "visual_projection."), config, precision)
        self.size, self.mean, self.deviation = (
            config["image_size"],
            *(tuple(pixels[f"image_{part}"]) for part in ("mean", "std")),
        )

    def call(self, pictures: Tensor) -> Tensor:
        patches = self.embed_patches((ops.cast(pictures, "float32") / 255 - self.mean) / self.deviation)
        tokens = ops.concatenate([self.for_each(patches, "embeddings.class_embedding"), patches], axis=1)
        return self.linear(self.encode(tokens)[:, 0], "projection")


class ClipTextTower(Encoder):
    causal = True

    def __init__(self, files: ModelFiles, precision: str) -> None:
        super().__init__(_weights(files, "text_model.", "text_projection."), clip_config(files, "text"), precision)
        self.length = self.tensors["embeddings.positions"].shape[0]

    def call(self, ids: Tensor) -> Tensor:
        hidden = self.encode(ops.take(self.tensors["embeddings.tokens"], ops.maximum(ids, 0), axis=0))
        last = ops.one_hot(ops.sum(ops.cast(ids != CLIP_PADDING, "int32"), axis=1) - 1, self.length)
        return self.linear(ops.sum(hidden * last[..., None], axis=1), "projection")


def _weights(files: ModelFiles, tower: str, projection: str) -> Weights:
    """With zeros for the two biases that CLIP lacks."""
    kernel = dict(files.tensors(projection))["weight"]
    for name, tensor in renamed([*files.tensors(tower), ("projection.weight", kernel)], WEIGHT_NAMES):
        yield name, tensor
        if name.endswith(("patch_embedding.weight", "projection.weight")):
            yield name.replace(".weight", ".bias"), np.zeros(len(tensor), "float32")
