"""The settings of SigLIP and CLIP, whose config.json leaves out those that equal transformers' defaults."""

from typing import Any

from captionzoo.pretrained.hub import ModelFiles

SIGLIP_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}
_SHARED = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
CLIP_DEFAULTS: dict[str, dict[str, Any]] = {
    "vision": _SHARED | {"num_attention_heads": 12, "image_size": 224},
    "text": _SHARED | {"num_attention_heads": 8, "max_position_embeddings": 77},
}
CLIP_WIDTH = 512  # of the space that its towers share
CLIP_PADDING = -1


def siglip_config(files: ModelFiles, tower: str) -> dict[str, Any]:
    """Of the "vision" or "text" tower."""
    return SIGLIP_DEFAULTS | files.json("config.json")[f"{tower}_config"]


def clip_config(files: ModelFiles, tower: str) -> dict[str, Any]:
    """Of the "vision" or "text" tower."""
    return CLIP_DEFAULTS[tower] | files.json("config.json")[f"{tower}_config"]
