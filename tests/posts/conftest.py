"""Tiny random checkpoints in the hub's layout, and writers fine-tuned on them."""

import csv
import json
import string

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from captionzoo.posts.maker import PostMaker
from captionzoo.posts.shortlist import no_faults
from captionzoo.training import train

WIDTH, INNER, HEADS, DEPTH = 32, 48, 4, 2
PAIRS = [
    ("sincerity", "pear tarts are back", "Pear tarts are back, and we have missed them as much as you have. 🍐"),
    (
        "ruggedness",
        "boots for wet rock",
        "Boots for wet rock. Lace them up and go out: https://example.com/boots #Trail",
    ),
]
TEXTS = [text for pair in PAIRS for text in pair] + ["Voice: News: Link: Hashtags: [link] user assistant pear shows"]


@pytest.fixture(autouse=True)
def without_the_entailment_model(monkeypatch):
    """test_meaning.py hands it to PostMaker itself."""
    monkeypatch.setattr(PostMaker, "meaning", staticmethod(no_faults))


def byte_level_tokenizer(special):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet))
    return tokenizer


def write_checkpoint(folder, config, shapes, tokenizer):
    rng = np.random.default_rng(0)
    weights = {
        name: (rng.normal(size=shape) / np.sqrt(shape[-1]) + (len(shape) == 1)).astype("float32")
        for name, shape in shapes.items()
    }
    for name in weights.keys() & {"lm_head.weight", "shared.weight"}:
        weights[name] *= 4  # or no change below could make any token likely
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def llama_parts(prefix, words):
    config = {
        "model_type": "llama",
        "vocab_size": words,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": DEPTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS // 2,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-5,
        "rope_theta": 10_000,
    }
    layer = {f"self_attn.{part}_proj": (WIDTH // (2 if part in "kv" else 1), WIDTH) for part in "qkvo"}
    layer |= {"mlp.gate_proj": (INNER, WIDTH), "mlp.up_proj": (INNER, WIDTH), "mlp.down_proj": (WIDTH, INNER)}
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {f"{prefix}.layers.{index}.{name}": shape for index in range(DEPTH) for name, shape in layer.items()}
    shapes |= {f"{prefix}.embed_tokens": (words, WIDTH), f"{prefix}.norm": (WIDTH,), "lm_head": (words, WIDTH)}
    return config, {f"{name}.weight": shape for name, shape in shapes.items()}


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    tokenizer = byte_level_tokenizer(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return write_checkpoint(
        tmp_path_factory.mktemp("llama"), *llama_parts("model", tokenizer.get_vocab_size()), tokenizer
    )


@pytest.fixture(scope="session")
def tiny_vlm(tmp_path_factory):
    folder, side = tmp_path_factory.mktemp("vlm"), 8
    tokenizer = byte_level_tokenizer(
        ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    )
    text, shapes = llama_parts("model.text_model", tokenizer.get_vocab_size())
    square = (side, side)
    layer = {f"self_attn.{part}_proj": square for part in ("q", "k", "v", "out")} | {
        "mlp.fc1": square,
        "mlp.fc2": square,
    }
    layer |= {"layer_norm1": (side,), "layer_norm2": (side,)}
    tower = {f"encoder.layers.0.{name}": shape for name, shape in layer.items()}
    for name, shape in (tower | {"post_layernorm": (side,), "embeddings.patch_embedding": (side, 3, 4, 4)}).items():
        shapes |= {f"model.vision_model.{name}.weight": shape, f"model.vision_model.{name}.bias": (side,)}
    shapes["model.vision_model.embeddings.position_embedding.weight"] = (16, side)
    shapes["model.connector.modality_projection.proj.weight"] = (WIDTH, 4 * side)
    vision = {"hidden_size": side, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    config = {"model_type": "idefics3", "text_config": text, "vision_config": vision, "scale_factor": 2}
    return write_checkpoint(folder, config, shapes, tokenizer)


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    """Like the real one, its tokenizer knows little beyond ASCII, and evens out spaces."""
    letters = sorted(set(string.ascii_letters + string.digits + string.punctuation + "▁é") - set("{}~<\\^`"))
    words = sorted({f"▁{word}" for text in TEXTS for word in text.split() if word.isascii() and len(word) > 1})
    special = ["<pad>", "</s>", "<unk>"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in special + letters + words], unk_id=2))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    size = tokenizer.get_vocab_size() + 3
    config = {
        "model_type": "t5",
        "feed_forward_proj": "gated-gelu",
        "vocab_size": size,
        "d_model": WIDTH,
        "d_ff": INNER,
        "d_kv": WIDTH // HEADS,
        "num_heads": HEADS,
        "num_layers": DEPTH,
        "num_decoder_layers": DEPTH,
        "layer_norm_epsilon": 1e-6,
    }
    shapes = {"shared": (size, WIDTH), "lm_head": (size, WIDTH)}
    for stack, attentions in (("encoder", ["SelfAttention"]), ("decoder", ["SelfAttention", "EncDecAttention"])):
        shapes[f"{stack}.final_layer_norm"] = (WIDTH,)
        shapes[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, HEADS)
        sublayers = [{f"{kind}.{part}": (WIDTH, WIDTH) for part in "qkvo"} for kind in attentions]
        dense = {"wi_0": (INNER, WIDTH), "wi_1": (INNER, WIDTH), "wo": (WIDTH, INNER)}
        sublayers.append({f"DenseReluDense.{name}": shape for name, shape in dense.items()})
        for block in range(DEPTH):
            for index, own in enumerate(sublayers):
                for name, shape in (own | {"layer_norm": (WIDTH,)}).items():
                    shapes[f"{stack}.block.{block}.layer.{index}.{name}"] = shape
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    return write_checkpoint(tmp_path_factory.mktemp("t5"), config, shapes, tokenizer)


@pytest.fixture(scope="session")
def posts_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("voice", "about", "post"), *PAIRS])
    return path


@pytest.fixture(
    scope="session", params=[("smollm", "tiny_llama", 8), ("flan-t5", "tiny_t5", 0)], ids=lambda each: each[0]
)
def writer_run(request, posts_table, tmp_path_factory):
    """Has learned PAIRS by heart: one model with a LoRA, the other in full."""
    model, checkpoint, rank = request.param
    settings = {"backbone": request.getfixturevalue(checkpoint), "rank": rank, "learning_rate": 0.01, "xla": "off"}
    folder = tmp_path_factory.mktemp("runs") / model
    train(model, posts_table, folder, preset="tiny", steps=200, settings=settings | {"precision": "float32"})
    return folder
