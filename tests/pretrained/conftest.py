"""Tiny models with random weights, laid out as transformers and timm save them."""

import json
import zlib

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH = 8
ENCODER = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 2 * WIDTH}
VIT = {**ENCODER, "patch_size": 8, "hidden_act": "gelu", "layer_norm_eps": 1e-6}
MEAN, DEVIATION = [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]
WORDS = ["<unk>", "</s>", "a", "dog", "cat", "runs"]


def affine(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def encoder_shapes(prefix, norms, attention, up, down, scales=()):
    shapes = {}
    for block in (f"{prefix}.0", f"{prefix}.1"):
        for name, shape in [
            *((name, [WIDTH]) for name in norms),
            *((name, [WIDTH, WIDTH]) for name in attention),
            (up, [2 * WIDTH, WIDTH]),
            (down, [WIDTH, 2 * WIDTH]),
        ]:
            shapes |= affine(f"{block}.{name}", *shape)
        shapes |= {f"{block}.{name}.lambda1": (WIDTH,) for name in scales}
    return shapes


def class_token_shapes(positions, norms, up, down, scales=()):
    attention = [f"attention.attention.{role}" for role in ("query", "key", "value")] + ["attention.output.dense"]
    return {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + positions, WIDTH),
        **affine("embeddings.patch_embeddings.projection", WIDTH, 3, 8, 8),
        **encoder_shapes("encoder.layer", norms, attention, up, down, scales),
        **affine("layernorm", WIDTH),
    }


def vit():
    shapes = class_token_shapes(25, ["layernorm_before", "layernorm_after"], "intermediate.dense", "output.dense")
    shapes = {f"vit.{name}": shape for name, shape in shapes.items()} | affine("classifier", 2, WIDTH)
    return {"model_type": "vit", "image_size": 40, **VIT}, shapes


def dinov2():
    shapes = class_token_shapes(49, ["norm1", "norm2"], "mlp.fc1", "mlp.fc2", ["layer_scale1", "layer_scale2"])
    return {"model_type": "dinov2", "image_size": 56, "mlp_ratio": 2, **VIT}, shapes


def siglip():
    attention = [f"self_attn.{role}_proj" for role in ("q", "k", "v", "out")]
    block = (["layer_norm1", "layer_norm2"], attention, "mlp.fc1", "mlp.fc2")
    shapes = {
        **affine("vision_model.embeddings.patch_embedding", WIDTH, 3, 8, 8),
        "vision_model.embeddings.position_embedding.weight": (25, WIDTH),
        **encoder_shapes("vision_model.encoder.layers", *block),
        **affine("vision_model.post_layernorm", WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        **affine("vision_model.head.attention.out_proj", WIDTH, WIDTH),
        **affine("vision_model.head.layernorm", WIDTH),
        **affine("vision_model.head.mlp.fc1", 2 * WIDTH, WIDTH),
        **affine("vision_model.head.mlp.fc2", WIDTH, 2 * WIDTH),
        "text_model.embeddings.token_embedding.weight": (len(WORDS), WIDTH),
        "text_model.embeddings.position_embedding.weight": (6, WIDTH),
        **encoder_shapes("text_model.encoder.layers", *block),
        **affine("text_model.final_layer_norm", WIDTH),
        **affine("text_model.head", WIDTH, WIDTH),
    }
    vision = {**ENCODER, "image_size": 40, "patch_size": 8}
    text = {**ENCODER, "vocab_size": len(WORDS), "max_position_embeddings": 6}
    return {"model_type": "siglip", "vision_config": vision, "text_config": text}, shapes


def convolution(name, norm, outputs, inputs, side):
    statistics = {f"{norm}.{part}": (outputs,) for part in ("weight", "bias", "running_mean", "running_var")}
    return {f"{name}.weight": (outputs, inputs, side, side), **statistics}


def resnet():
    def layer(name, *shape):
        return convolution(f"resnet.{name}.convolution", f"resnet.{name}.normalization", *shape)

    shapes = layer("embedder.embedder", WIDTH, 3, 7)
    for stage in range(4):
        block = f"encoder.stages.{stage}.layers.0"
        for part, shape in enumerate([(2, WIDTH, 1), (2, 2, 3), (WIDTH, 2, 1)]):
            shapes |= layer(f"{block}.layer.{part}", *shape)
        shapes |= layer(f"{block}.shortcut", WIDTH, WIDTH, 1) if stage else {}
    return {"model_type": "resnet", "embedding_size": WIDTH, "hidden_sizes": [WIDTH] * 4, "depths": [1] * 4}, shapes


def timm_resnet():
    shapes = convolution("conv1", "bn1", WIDTH, 3, 7) | affine("fc", 2, WIDTH)
    for block in ("layer1.0", "layer1.1", "layer2.0", "layer3.0", "layer3.1", "layer4.0"):
        for part in (1, 2):
            shapes |= convolution(f"{block}.conv{part}", f"{block}.bn{part}", WIDTH, WIDTH, 3)
    for block in ("layer2.0", "layer3.0", "layer4.0"):
        shapes |= convolution(f"{block}.downsample.0", f"{block}.downsample.1", WIDTH, WIDTH, 1)
    pixels = {"input_size": [3, 80, 80], "mean": MEAN, "std": DEVIATION}
    return {"architecture": "resnet18", "num_features": WIDTH, "pretrained_cfg": pixels}, shapes


def random_weight(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape) / np.sqrt(np.prod(shape[1:]))
    return (np.abs(values) + 0.5 if name.endswith("running_var") else values).astype("float32")


def write_model(folder, family, **settings):
    config, shapes = {maker.__name__: maker for maker in (vit, dinov2, siglip, resnet, timm_resnet)}[family]()
    folder.mkdir(parents=True, exist_ok=True)
    pixels = {"image_mean": MEAN, "image_std": DEVIATION, "size": 80, "crop_size": {"height": 40, "width": 40}}
    for name, content in [
        ("config", config | settings),
        ("preprocessor_config", pixels),
        ("tokenizer_config", {"pad_token": "</s>"}),
    ]:
        (folder / f"{name}.json").write_text(json.dumps(content))
    save_file({name: random_weight(name, shape) for name, shape in shapes.items()}, folder / "model.safetensors")

    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture
def tiny_model(tmp_path):
    return lambda family, **settings: write_model(tmp_path / family, family, **settings)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONZOO_CACHE", str(tmp_path / "cache"))
