"""Frozen picture backbones: from a name to a pinned spec, and from a spec to a layer."""

import math
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from captionzoo.data_pipeline.features import BackboneSpec
from captionzoo.errors import UsageError, UserError
from captionzoo.pretrained.hub import ModelFiles, find_model, local_revision
from captionzoo.pretrained.layer_programs import TEXT_BATCH, LayerProgram, lazy_layer
from captionzoo.pretrained.settings import siglip_config
from captionzoo.pretrained.weights import explaining_mismatch

INCEPTION = "inception-v3"
# Other values change the computation, some of them without changing a weight's name or shape.
SUPPORTED_SETTINGS: dict[str, list[Any]] = {
    "num_channels": [3],
    "qkv_bias": [True],
    "use_swiglu_ffn": [False],
    "vision_use_head": [True],
    "downsample_in_first_stage": [False],
    "downsample_in_bottleneck": [False],
}


@dataclass(frozen=True)
class Blueprint:
    """What a model's JSON files tell, before any weights are downloaded."""

    network: Callable[[str], Any]  # given the precision
    picture_size: int
    patch_side: int
    width: int
    mean: Sequence[float]
    deviation: Sequence[float]


def resolve_backbone(name: str, grid: int = 4) -> BackboneSpec:
    """Pins a hub name, a folder, "inception-v3" or an .h5 file of InceptionV3 weights. Downloads no weights."""
    files, blueprint = _find(name, revision=None)
    if not 1 <= grid <= blueprint.patch_side:
        raise UsageError(f"The grid for {name} must be from 1 to {blueprint.patch_side}, not {grid}.")
    return BackboneSpec(files.name, files.revision, blueprint.picture_size, blueprint.width, grid)


def load_backbone(spec: BackboneSpec, dtype: str = "float32") -> Any:
    """A Keras layer. `dtype` names a policy, such as "mixed_bfloat16". The global policy has no effect."""
    _, blueprint = _find(spec.name, spec.revision)
    with explaining_mismatch(spec.name):
        return lazy_layer("backbone_layer:Backbone", blueprint, spec.grid)(dtype)


def backbone_program(spec: BackboneSpec) -> LayerProgram:
    """From uint8 pictures to their features."""
    return LayerProgram(spec.name, [spec.revision, spec.grid], partial(load_backbone, spec))


def load_text_tower(spec: BackboneSpec, dtype: str | None = None) -> Callable[[Sequence[str]], np.ndarray]:
    """SigLIP's function from texts to float32 [texts, width], in the space of token 0. Neither is of unit length."""
    files = None if _is_inception(spec.name) else find_model(spec.name, spec.revision)
    if files is None or files.json("config.json").get("model_type") != "siglip":
        raise UserError(f"{spec.name} has no text tower. Use a SigLIP backbone.")
    with explaining_mismatch(spec.name):
        length = siglip_config(files, "text")["max_position_embeddings"]
        tokenizer = Tokenizer.from_file(str(files.path("tokenizer.json")))
        padding = files.json("tokenizer_config.json")["pad_token"]
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(padding), pad_token=padding)
    tokenizer.enable_truncation(length)
    embed = LayerProgram(
        spec.name, ["texts", spec.revision], lazy_layer("vision_transformers:SiglipTextTower", files), TEXT_BATCH, dtype
    )
    # SigLIP learned from text without punctuation, but its tokenizer.json lets < / > through.
    no_punctuation = str.maketrans("", "", string.punctuation)

    def embed_texts(texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return np.empty((0, spec.width), "float32")
        encodings = tokenizer.encode_batch([text.lower().translate(no_punctuation) for text in texts])
        return embed(np.array([encoding.ids for encoding in encodings], "int32"))

    return embed_texts


def _is_inception(name: str) -> bool:
    return name == INCEPTION or name.endswith(".h5")


def _find(name: str, revision: str | None) -> tuple[ModelFiles, Blueprint]:
    if not _is_inception(name):
        files = find_model(name, revision)
        with explaining_mismatch(name):
            return files, _read_blueprint(files)
    if name == INCEPTION:
        files, weights_file = ModelFiles(name, "imagenet"), None  # Keras checks its download against a fixed hash
    else:
        path = Path(name).expanduser().resolve()
        if not path.is_file():
            raise UserError(f'There is no weights file {name}. Check the path, or use "{INCEPTION}" to download one.')
        files, weights_file = ModelFiles(str(path), local_revision(path, [path], revision)), str(path)
    return files, Blueprint(lazy_layer("convolutional:Inception", weights_file), 299, 8, 2048, [0.5] * 3, [0.5] * 3)


def _read_blueprint(files: ModelFiles) -> Blueprint:
    config = files.json("config.json")
    kind = config.get("model_type") or config.get("architecture", "unknown")
    if re.fullmatch(r"(wide_)?resnet\d+(_2)?", kind):  # timm's plain ones; resnet50d and the like differ inside
        pixels = config["pretrained_cfg"]
        return _resnet(files, pixels["input_size"][-1], config["num_features"], (pixels["mean"], pixels["std"]))
    if kind not in ("vit", "dinov2", "siglip", "resnet"):
        raise UserError(
            f'{files.name} is a "{kind}" model. A backbone must be a ViT, DINOv2, SigLIP or plain ResNet model, '
            f'such as google/siglip-base-patch16-224, or "{INCEPTION}".'
        )

    config = siglip_config(files, "vision") if kind == "siglip" else config
    activations = ["relu"] if kind == "resnet" else ["gelu", "gelu_pytorch_tanh", "quick_gelu"]
    for setting, supported in (SUPPORTED_SETTINGS | {"hidden_act": activations}).items():
        if config.get(setting, supported[0]) not in supported:
            raise UserError(f"{files.name} has {setting}={config[setting]}, which is not supported. Choose another.")

    pixels = files.json("preprocessor_config.json")
    scaling = (pixels["image_mean"], pixels["image_std"]) if pixels.get("do_normalize", True) else ([0] * 3, [1] * 3)
    if kind == "resnet":
        return _resnet(files, _side(pixels["size"]), config["hidden_sizes"][-1], scaling)
    size = _side(pixels["crop_size"] if kind == "dinov2" else config["image_size"])
    side = size // config["patch_size"]
    if kind == "siglip":
        network = lazy_layer("vision_transformers:SiglipPictureTower", files)
    else:
        network = lazy_layer("vision_transformers:VisionTransformer", files, side)
    return Blueprint(network, size, side, config["hidden_size"], *scaling)


def _resnet(files: ModelFiles, size: int, width: int, scaling: tuple[Sequence[float], Sequence[float]]) -> Blueprint:
    return Blueprint(lazy_layer("convolutional:ResNet", files), size, math.ceil(size / 32), width, *scaling)


def _side(size: int | dict[str, int]) -> int:
    """transformers saves a size as 224, {"shortest_edge": 224} or {"height": 224, "width": 224}."""
    return size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
