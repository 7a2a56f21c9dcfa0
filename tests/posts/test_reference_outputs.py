"""The expected logits are those of transformers 5.27.1 in float32, on these same checkpoints and tokens."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from captionzoo.inference.language_model import LocalModel
from captionzoo.pretrained.subwords import SHIFT

PROMPT, TEXT, SHOWN = list(range(20, 50)), [60, 7, 61], slice(70, 74)
LLAMA_3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
# Settings, further weights in each layer's attention, and further special tokens.
FAMILIES = {
    "llama": ({}, {}, []),
    "llama3": (
        {"rope_scaling": LLAMA_3 | {"original_max_position_embeddings": 128}},
        {},
        ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "ĊĊ"],
    ),
    "qwen2": ({"model_type": "qwen2"}, {"q_proj.bias": 32, "k_proj.bias": 16, "v_proj.bias": 16}, []),
    "qwen3": ({"model_type": "qwen3"}, {"q_norm.weight": 8, "k_norm.weight": 8}, ["<think>", "</think>", "ĊĊ"]),
    "smollm3": ({"model_type": "smollm3", "no_rope_layer_interval": 2}, {}, ["<think>", "</think>"]),
}
EXPECTED = {
    "llama": [-2.4452, 1.0671, 4.4481, -2.5049],
    "llama3": [-2.3153, 0.204, 2.9235, -4.8766],
    "qwen2": [-2.222, 7.5317, 7.8673, -4.4215],
    "qwen3": [-2.7915, 1.7123, 3.8831, 0.4516],
    "smollm3": [-1.0437, 0.814, 5.1714, -3.1885],
    "t5": [0.2644, -3.5098, -10.8989, -2.139],
}


def write_family(tiny_llama, folder, family):
    """In two shards."""
    settings, extras, special = FAMILIES[family]
    rng = np.random.default_rng(0)
    weights = load_file(tiny_llama / "model.safetensors")
    for layer in range(2):
        for name, size in extras.items():
            weights[f"model.layers.{layer}.self_attn.{name}"] = rng.normal(1, 0.5, size).astype("float32")
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        weights[name] = np.pad(weights[name], [(0, len(special)), (0, 0)])
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(sorted(weights))}
    for shard in set(shards.values()):
        save_file({name: weights[name] for name in weights if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards, "metadata": {}}))
    config = json.loads((tiny_llama / "config.json").read_text()) | settings
    config |= {"vocab_size": len(weights["lm_head.weight"]), "head_dim": 8}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_file(str(tiny_llama / "tokenizer.json"))
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("family", [*FAMILIES, "t5"])
def test_logits_are_those_of_transformers(tiny_llama, tiny_t5, tmp_path, family):
    folder = tiny_t5 if family == "t5" else write_family(tiny_llama, tmp_path, family)
    prompt, text = ([token + SHIFT for token in tokens] for tokens in (PROMPT, TEXT))
    logits = LocalModel.named(str(folder)).after(prompt)(text)
    np.testing.assert_allclose(logits[SHIFT:][SHOWN], EXPECTED[family], atol=2e-3)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("qwen2", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"),
        ("smollm3", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"),
        ("qwen3", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"),
        (
            "llama3",
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
    ],
)
def test_each_family_is_asked_in_its_own_form(tiny_llama, tmp_path, family, expected):
    subwords = LocalModel.named(str(write_family(tiny_llama, tmp_path, family))).subwords
    tokens = [*subwords.prompt([{"role": "user", "content": "Hi"}]), subwords.named(subwords.opener)]
    assert subwords.tokenizer.decode([token - SHIFT for token in tokens], skip_special_tokens=False) == expected
