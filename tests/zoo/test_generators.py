"""The importable contract, over every built-in generator that needs no pretrained model."""

import pytest

from captionzoo.testing import GeneratorContract


class TestPerceiver(GeneratorContract):
    model_name = "perceiver"


class TestVitFeatures(GeneratorContract):
    model_name = "vit-features"


class TestCnnLstm(GeneratorContract):
    model_name = "cnn-lstm"


class TestGruAttention(GeneratorContract):
    model_name = "gru-attention"

    @pytest.fixture(scope="class")
    @classmethod
    def data(cls, tmp_path_factory):
        path = tmp_path_factory.mktemp("memes") / "memes.csv"
        things = ("bus", "tea", "cat", "dog", "rain", "post", "soup", "rent")
        rows = (f"the {thing} is late,y u no | {thing},anger,train\n" for thing in things)
        path.write_text("sentence,meme,emotion,split\n" + "".join(rows))
        return path
