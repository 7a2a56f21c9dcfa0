"""ViT, DINOv2 and SigLIP's two towers: one pre-norm transformer encoder under different weight names."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from captionzoo.pretrained.frozen import FrozenNetwork, Tensor, as_tokens
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.settings import siglip_config
from captionzoo.pretrained.weights import Weights, renamed
from captionzoo.zoo.layers import as_mask, attend, normalize, split_heads

# From the names of ViT and DINOv2 to those of SigLIP, which the code below uses.
WEIGHT_NAMES = {
    r"^(vit|dinov2)\.": "",
    r"patch_embeddings\.projection": "patch_embedding",
    r"position_embedding(s|\.weight)": "positions",
    r"token_embedding\.weight": "tokens",
    r"encoder\.layer\.": "encoder.layers.",
    r"attention\.attention\.(q|k|v)\w+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layernorm_before|\bnorm1": "layer_norm1",
    r"layernorm_after|\bnorm2": "layer_norm2",
    r"^(layernorm|final_layer_norm)": "post_layernorm",
}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": partial(ops.gelu, approximate=False),
    "gelu_pytorch_tanh": partial(ops.gelu, approximate=True),
    "quick_gelu": lambda inputs: inputs * ops.sigmoid(1.702 * inputs),
}


class Encoder(FrozenNetwork):
    causal = False

    def __init__(self, weights: Weights, config: Mapping[str, Any], precision: str) -> None:
        super().__init__(weights, precision)
        self.depth, self.heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.epsilon = config["layer_norm_eps"]
        self.activation = ACTIVATIONS[config["hidden_act"]]

    def encode(self, tokens: Tensor) -> Tensor:
        # tokens: [inputs, length, width]
        tokens += self.tensors["embeddings.positions"]
        if "pre_layrnorm.weight" in self.tensors:  # as CLIP spells it
            tokens = self.normalize(tokens, "pre_layrnorm")
        for index in range(self.depth):
            block = f"encoder.layers.{index}"
            normed = self.normalize(tokens, f"{block}.layer_norm1")
            tokens += self.scale(self.attend(normed, normed, f"{block}.self_attn"), f"{block}.layer_scale1")
            normed = self.normalize(tokens, f"{block}.layer_norm2")
            tokens += self.scale(self.feed_forward(normed, f"{block}.mlp"), f"{block}.layer_scale2")
        return self.normalize(tokens, "post_layernorm")

    def embed_patches(self, pictures: Tensor) -> Tensor:
        name = "embeddings.patch_embedding"
        return as_tokens(self.convolve(pictures, name, stride=self.tensors[f"{name}.weight"].shape[0]))

    def normalize(self, tokens: Tensor, name: str) -> Tensor:
        return normalize(tokens, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"], self.epsilon)

    def scale(self, update: Tensor, name: str) -> Tensor:
        """Only DINOv2 scales what a block adds."""
        return update * self.tensors[f"{name}.lambda1"] if f"{name}.lambda1" in self.tensors else update

    def attend(self, queries: Tensor, context: Tensor, name: str) -> Tensor:
        def heads(tokens: Tensor, projection: str) -> Tensor:
            return split_heads(ops.cast(self.linear(tokens, f"{name}.{projection}"), self.product_dtype), self.heads)

        mask = as_mask(np.tri(queries.shape[1], dtype=bool)) if self.causal else None
        mixed = attend(heads(queries, "q_proj"), heads(context, "k_proj"), heads(context, "v_proj"), mask)
        return self.linear(mixed, f"{name}.out_proj")

    def feed_forward(self, tokens: Tensor, name: str) -> Tensor:
        return self.linear(self.activation(self.linear(tokens, f"{name}.fc1")), f"{name}.fc2")

    def for_each(self, tokens: Tensor, name: str) -> Tensor:
        """One learned token for each input."""
        return ops.zeros_like(tokens[:, :1]) + self.tensors[name]


class VisionTransformer(Encoder):
    """ViT and DINOv2. Like every picture network, it returns a pooled vector and the patches, row by row."""

    def __init__(self, files: ModelFiles, patch_side: int, precision: str) -> None:
        weights = (
            (name, _resize_positions(tensor[0], patch_side) if name == "embeddings.positions" else tensor)
            for name, tensor in renamed(files.tensors(), WEIGHT_NAMES)
            if not name.startswith(("classifier", "pooler"))
        )
        super().__init__(weights, files.json("config.json"), precision)

    def call(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.embed_patches(pictures)
        tokens = self.encode(ops.concatenate([self.for_each(patches, "embeddings.cls_token"), patches], axis=1))
        return tokens[:, 0], tokens[:, 1:]


class SiglipPictureTower(Encoder):
    def __init__(self, files: ModelFiles, precision: str) -> None:
        weights = _unpack_projections(renamed(files.tensors("vision_model."), WEIGHT_NAMES))
        super().__init__(weights, siglip_config(files, "vision"), precision)

    def call(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.encode(self.embed_patches(pictures))
        pooled = self.attend(self.for_each(patches, "head.probe"), patches, "head.attention")
        pooled += self.feed_forward(self.normalize(pooled, "head.layernorm"), "head.mlp")
        return pooled[:, 0], patches


class SiglipTextTower(Encoder):
    def __init__(self, files: ModelFiles, precision: str) -> None:
        super().__init__(renamed(files.tensors("text_model."), WEIGHT_NAMES), siglip_config(files, "text"), precision)
        self.length = self.tensors["embeddings.positions"].shape[0]

    def call(self, ids: Tensor) -> Tensor:
        # SigLIP was trained to read the last position of a text padded to full length, with no mask.
        return self.linear(self.encode(ops.take(self.tensors["embeddings.tokens"], ids, axis=0))[:, -1], "head")


def _unpack_projections(weights: Weights) -> Weights:
    """SigLIP's pooling head keeps its query, key and value projections in one array."""
    for name, tensor in weights:
        if "in_proj_" in name:
            for role, part in zip("qkv", np.split(tensor, 3), strict=True):
                yield name.replace("in_proj_", f"{role}_proj."), part
        else:
            yield name, tensor


def _resize_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """DINOv2 stores positions for 518-pixel pictures. The first is the class token's."""
    stored_side = math.isqrt(len(positions) - 1)
    resize = _bicubic_matrix(stored_side, side)
    return np.concatenate([positions[:1], np.kron(resize, resize) @ positions[1:]])


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """PyTorch's bicubic resize of one axis. Its kernel has a = -0.75, where TensorFlow's and Pillow's have -0.5."""
    taps = np.arange(-2, old + 2)
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    distance = np.minimum(np.abs(centres[:, None] - taps), 2)
    shares = np.where(
        distance <= 1, np.polyval([1.25, -2.25, 0, 1], distance), np.polyval([-0.75, 3.75, -6, 3], distance)
    )
    return (shares @ np.eye(old)[taps.clip(0, old - 1)]).astype("float32")
