import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from captionzoo.data_pipeline.readers.labelled import tidy
from captionzoo.errors import UserError
from captionzoo.exports.in_graph.pieces import piece_tokenizer
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.zoo.text_encoder import EncoderConfig

AS_DISTILBERT = {
    "bert.encoder": "distilbert.transformer",
    "bert.embeddings": "distilbert.embeddings",
    "self.query": "q_lin",
    "self.key": "k_lin",
    "self.value": "v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}


def weights_of(folder, max_tokens=32):
    encoder = TextEncoder(find_model(str(folder)), max_tokens)
    return encoder.weights(EncoderConfig(max_tokens=max_tokens, **encoder.shape()))


def copy_with(folder, target, **changes):
    shutil.copytree(folder, target, dirs_exist_ok=True)
    (target / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    return target


def test_distilberts_names_give_the_same_weights(encoders, tmp_path):
    tensors = load_file(encoders["bert"] / "model.safetensors")
    for old, new in AS_DISTILBERT.items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    save_file(tensors, copy_with(encoders["bert"], tmp_path, model_type="distilbert") / "model.safetensors")
    np.testing.assert_equal(weights_of(tmp_path), weights_of(encoders["bert"]))


def test_roberta_counts_positions_from_two(encoders):
    stored = load_file(encoders["roberta"] / "model.safetensors")
    positions, kinds = (stored[f"roberta.embeddings.{name}_embeddings.weight"] for name in ("position", "token_type"))
    np.testing.assert_array_equal(weights_of(encoders["roberta"])["positions"], positions[2:34] + kinds[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "is a gpt2 model"),
        ({"position_embedding_type": "relative_key"}, "absolute positions"),
        ({"intermediate_size": 7}, "do not fit"),
        ({"num_hidden_layers": 2}, "do not fit"),
        ({"max_position_embeddings": 16}, "max_tokens=16"),
    ],
)
def test_an_unusable_encoder_is_refused(encoders, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        weights_of(copy_with(encoders["bert"], tmp_path, **changes))


def test_word_pieces_read_an_emoji_as_its_name_and_markers_as_text(encoders):
    encoder = TextEncoder(find_model(str(encoders["bert"])), 32)
    assert encoder.encode("😭") == encoder.encode("loudly crying face")
    assert encoder.encode("[SEP]") == encoder.encode("[ sep ]")


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_graph_tokenizes_as_the_library_does(encoders, family):
    encoder = TextEncoder(find_model(str(encoders[family])), 32)
    in_graph = tf.function(piece_tokenizer(encoder), input_signature=[tf.TensorSpec([None], "string")], autograph=False)
    parts = st.sampled_from([*"aab1 \n'!éİß月😭\u0301\u200d\x00", "glad", "ing", "'s", "[SEP]", "</s>"])

    @settings(derandomize=True, deadline=None, max_examples=25)
    @given(st.lists(st.lists(parts, max_size=40).map("".join).map(tidy), min_size=1, max_size=8))
    @example(["a" * 101, "", "aaaaa ababab"])
    def check(texts):
        assert in_graph(texts).to_list() == [encoder.encode(text)[0] for text in texts]

    check()
