"""BLIP-2 as a describer, on tiny random checkpoints in the layout of the hub's."""

import json
import shutil
import string
import sys

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models

from captionzoo.errors import UserError
from captionzoo.inference.describers import load_describer

WIDTH, QUERIES, COMMIT = 32, 4, "a" * 40
SQUARE, NORM = (WIDTH, WIDTH), (WIDTH,)
TOWER = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
PICTURES = [np.random.default_rng(0).integers(0, 256, (20, 30, 3), "uint8"), np.full((40, 9, 3), (200, 0, 90), "uint8")]


def random_weights(layers, **others):
    """Each of `layers` gets a weight and a bias."""
    shapes = {f"{name}.weight": shape for name, shape in layers.items()} | others
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    rng = np.random.default_rng(0)
    return {
        name: np.float32(rng.normal(size=shape) / np.sqrt(shape[-1]) + (shape == NORM and name.endswith("weight")))
        for name, shape in sorted(shapes.items())
    }


def write_blip2(folder, text_config, language_weights, tokenizer):
    """The language model is in a shard of its own."""
    vision = {"self_attn.qkv": (3 * WIDTH, WIDTH), "self_attn.projection": SQUARE, "mlp.fc1": SQUARE, "mlp.fc2": SQUARE}
    vision |= {"layer_norm1": NORM, "layer_norm2": NORM}
    queries = {"intermediate_query.dense": SQUARE, "output_query.dense": SQUARE, "output_query.LayerNorm": NORM}
    for kind in ("attention", "crossattention"):
        queries |= {f"{kind}.attention.{part}": SQUARE for part in ("query", "key", "value")}
        queries |= {f"{kind}.output.dense": SQUARE, f"{kind}.output.LayerNorm": NORM}
    layers = {f"vision_model.encoder.layers.0.{name}": shape for name, shape in vision.items()}
    layers |= {f"qformer.encoder.layer.0.{name}": shape for name, shape in queries.items()}
    layers |= {"vision_model.embeddings.patch_embedding": (WIDTH, 3, 8, 8), "vision_model.post_layernorm": NORM}
    layers |= {"qformer.layernorm": NORM, "language_projection": SQUARE}
    tables = {"class_embedding": (1, 1, WIDTH), "position_embedding": (1, 5, WIDTH)}
    tables = {f"vision_model.embeddings.{name}": shape for name, shape in tables.items()}
    shards = {
        "model-00001-of-00002.safetensors": random_weights(layers, query_tokens=(1, QUERIES, WIDTH), **tables),
        "model-00002-of-00002.safetensors": {f"language_model.{name}": each for name, each in language_weights.items()},
    }
    for shard, weights in shards.items():
        save_file(weights, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: shard for shard, weights in shards.items() for name in weights}}
    config = {"model_type": "blip-2", "num_query_tokens": QUERIES, "text_config": text_config, "qformer_config": TOWER}
    config["vision_config"] = TOWER | {"image_size": 16, "patch_size": 8}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def with_opt(tmp_path_factory):
    special = ["<s>", "<pad>", "</s>"]
    words = [*special, "Ċ", *(f"Ġ{letter}" for letter in string.ascii_letters)]
    tokenizer = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, []))
    tokenizer.add_special_tokens(special)
    tokenizer.decoder = decoders.ByteLevel()
    layer = {f"self_attn.{part}_proj": SQUARE for part in ("q", "k", "v", "out")} | {"fc1": SQUARE, "fc2": SQUARE}
    layer |= {"self_attn_layer_norm": NORM, "final_layer_norm": NORM}
    weights = random_weights(
        {f"layers.0.{name}": shape for name, shape in layer.items()} | {"final_layer_norm": NORM},
        **{"embed_tokens.weight": (len(words), WIDTH), "embed_positions.weight": (66, WIDTH)},
    )
    weights["embed_positions.weight"] *= 3  # or it would repeat one word
    config = TOWER | {"model_type": "opt", "vocab_size": len(words), "ffn_dim": WIDTH, "max_position_embeddings": 64}
    weights = {f"model.decoder.{name}": each for name, each in weights.items()}
    return write_blip2(tmp_path_factory.mktemp("blip2-opt"), config, weights, tokenizer)


@pytest.fixture(scope="module")
def with_t5(tiny_t5, tmp_path_factory):
    config, weights = json.loads((tiny_t5 / "config.json").read_text()), load_file(tiny_t5 / "model.safetensors")
    tokenizer = Tokenizer.from_file(str(tiny_t5 / "tokenizer.json"))
    return write_blip2(tmp_path_factory.mktemp("blip2-t5"), config, weights, tokenizer)


def test_a_hub_model_is_read_at_its_pinned_revision_and_says_what_transformers_does(with_opt, tmp_path, monkeypatch):
    cached = tmp_path / "models--owner--blip2"
    shutil.copytree(with_opt, cached / "snapshots" / COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    describe = load_describer(f"owner/blip2@{COMMIT}")
    from_transformers = ["e e t t M u J J t y y y y y y y y Z y y y y y y d", "k k k t t t t t"]
    assert [describe(picture) for picture in PICTURES] == from_transformers


@pytest.mark.slow
def test_with_flan_t5_and_one_file_of_weights_the_text_follows_the_picture(with_t5, tmp_path):
    folder = shutil.copytree(with_t5, tmp_path / "whole", ignore=shutil.ignore_patterns("model*"))
    weights = {name: each for shard in with_t5.glob("*.safetensors") for name, each in load_file(shard).items()}
    save_file(weights, folder / "model.safetensors")
    describe = load_describer(str(folder))
    assert describe(PICTURES[0]) == describe(PICTURES[0].copy()) != describe(PICTURES[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"registered_name": "keras_hub>BLIP2Backbone"}, "as transformers saves it"),
        ({"text_config": {"model_type": "llama"}}, "on OPT or Flan-T5"),
        ({"num_query_tokens": QUERIES + 1}, "do not fit"),
    ],
)
def test_other_settings_are_refused(with_opt, tmp_path, change, message):
    config = shutil.copytree(with_opt, tmp_path / "changed") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_describer(str(config.parent))


def test_a_damaged_or_missing_shard_is_explained(with_opt, tmp_path):
    shard = shutil.copytree(with_opt, tmp_path / "cut") / "model-00001-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        load_describer(str(shard.parent))
    shard.unlink()
    with pytest.raises(UserError, match=f"has no {shard.name}"):
        load_describer(str(shard.parent))


def test_without_keras_hub_the_extra_is_named(with_opt, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UserError, match=r"captionzoo\[blip2\]"):
        load_describer(str(with_opt))
