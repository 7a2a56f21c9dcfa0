"""A table that any classifier can learn, and tiny encoders with random weights, laid out as transformers saves them."""

import itertools
import json
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from captionzoo.training import train
from captionzoo.zoo.registry import ARCHITECTURES

FEELINGS = {"anger": ["furious", "livid"], "fear": ["scared", "trembling"], "joy": ["glad", "delighted"]}
THINGS = ["bus", "cake", "exam", "rain", "dog", "rent", "party", "phone", "café", "garden"]
ROWS = [
    (f"{who} {word} about the {thing}", label)
    for label, words in FEELINGS.items()
    for who, word, thing in itertools.product(["I am", "Now we are so"], words, THINGS)
]
WIDTH, POSITIONS = 16, 130


def word_pieces():
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters), *"!,.'[]", "##ing"]
    words += sorted({word for text, _ in ROWS for word in text.lower().split() if len(word) > 1} | {"crying"})
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(words[:4])
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def byte_pairs():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text for text, _ in ROWS] + ["aaaa aa abab"], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def write_encoder(folder, family, tokenizer):
    layer = {
        **{f"attention.self.{role}": (WIDTH, WIDTH) for role in ("query", "key", "value")},
        "attention.output.dense": (WIDTH, WIDTH),
        "attention.output.LayerNorm": (WIDTH,),
        "intermediate.dense": (2 * WIDTH, WIDTH),
        "output.dense": (WIDTH, 2 * WIDTH),
        "output.LayerNorm": (WIDTH,),
    }
    affine = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()} | {"embeddings.LayerNorm": (WIDTH,)}
    tables = {"word": tokenizer.get_vocab_size(), "position": POSITIONS, "token_type": 1}
    rng, weights = np.random.default_rng(0), {}
    for name, shape in affine.items():
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.1, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for name, rows in tables.items():
        weights[f"embeddings.{name}_embeddings.weight"] = rng.normal(0, 1 if name == "word" else 0.1, (rows, WIDTH))
    save_file(
        {f"{family}.{name}": each.astype("float32") for name, each in weights.items()}, folder / "model.safetensors"
    )
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = sizes | {"model_type": family, "hidden_act": "gelu", "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    tokenizers = {"bert": word_pieces(), "roberta": byte_pairs()}
    return {family: write_encoder(tmp_path_factory.mktemp(family), family, each) for family, each in tokenizers.items()}


@pytest.fixture(scope="session")
def feelings(tmp_path_factory):
    path = tmp_path_factory.mktemp("feelings") / "feelings.csv"
    path.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in ROWS), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def trained(feelings, encoders, tmp_path_factory):
    """Gives a model's run on `feelings`, trained once."""
    backbones = {"frozen-encoder": encoders["bert"], "bert": encoders["roberta"]}

    @cache
    def run_of(model):
        settings = {"precision": "float32", "learning_rate": 1e-2, "batch_size": 16}
        settings |= {"backbone": backbones[model]} if model in backbones else {}
        folder = tmp_path_factory.mktemp("runs") / model
        train(model, feelings, folder, preset="tiny", steps=100, settings=settings)
        return folder

    return run_of


@pytest.fixture(scope="session", params=[name for name, entry in ARCHITECTURES.items() if entry.task == "emotion"])
def model_name(request):
    return request.param
