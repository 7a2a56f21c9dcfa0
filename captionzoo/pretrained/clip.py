"""CLIP's two towers (Radford et al., 2021). Each gives one vector, in the space that they share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from captionzoo.data_pipeline.pictures import load_image
from captionzoo.pretrained.frozen import Tensor
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.layer_programs import TEXT_BATCH, LayerProgram
from captionzoo.pretrained.subwords import read_tokenizer
from captionzoo.pretrained.vision_transformers import WEIGHT_NAMES, Encoder
from captionzoo.pretrained.weights import Weights, renamed

# config.json may leave out the settings that equal transformers' defaults.
_SHARED = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
DEFAULTS: dict[str, dict[str, Any]] = {
    "vision": _SHARED | {"num_attention_heads": 12, "image_size": 224},
    "text": _SHARED | {"num_attention_heads": 8, "max_position_embeddings": 77},
}
PROJECTION_WIDTH = 512
PADDING = -1


def clip_config(files: ModelFiles, tower: str) -> dict[str, Any]:
    return DEFAULTS[tower] | files.json("config.json")[f"{tower}_config"]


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
        last = ops.one_hot(ops.sum(ops.cast(ids != PADDING, "int32"), axis=1) - 1, self.length)
        return self.linear(ops.sum(hidden * last[..., None], axis=1), "projection")


def picture_reader(files: ModelFiles) -> Callable[[Sequence[Any]], np.ndarray]:
    """From pictures to their vectors."""
    size = clip_config(files, "vision")["image_size"]
    embed = LayerProgram(files.name, ["pictures", files.revision], partial(ClipPictureTower, files))
    return lambda pictures: embed(np.stack([_middle(picture, size) for picture in pictures]))


def text_reader(files: ModelFiles) -> Callable[[Sequence[str]], np.ndarray]:
    """From texts to their vectors."""
    length = clip_config(files, "text")["max_position_embeddings"]
    tokenizer = read_tokenizer(files)
    tokenizer.enable_truncation(length)
    embed = LayerProgram(files.name, ["texts", files.revision], partial(ClipTextTower, files), TEXT_BATCH)

    def embed_texts(texts: Sequence[str]) -> np.ndarray:
        rows = [each.ids + [PADDING] * (length - len(each.ids)) for each in tokenizer.encode_batch(list(texts))]
        return embed(np.array(rows, "int32"))

    return embed_texts


def _middle(picture: Any, size: int) -> np.ndarray:
    """CLIP learned from the middle square of each picture."""
    whole = Image.fromarray(load_image(picture))
    width, height = (side * size // min(whole.size) for side in whole.size)
    left, top = (width - size) // 2, (height - size) // 2
    box = np.array([left, top, left + size, top + size]) * np.tile(np.divide(whole.size, (width, height)), 2)
    return np.asarray(whole.resize((size, size), Image.Resampling.BICUBIC, tuple(np.minimum(box, whole.size * 2))))


def _weights(files: ModelFiles, tower: str, projection: str) -> Weights:
    """With zeros for the two biases that CLIP lacks."""
    kernel = dict(files.tensors(projection))["weight"]
    for name, tensor in renamed([*files.tensors(tower), ("projection.weight", kernel)], WEIGHT_NAMES):
        yield name, tensor
        if name.endswith(("patch_embedding.weight", "projection.weight")):
            yield name.replace(".weight", ".bias"), np.zeros(len(tensor), "float32")
