"""The importable contract, over both families of writers."""

import pytest

from captionzoo.testing import GeneratorContract


class Writers(GeneratorContract):
    @pytest.fixture(scope="class")
    @classmethod
    def data(cls, posts_table):
        return posts_table

    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls, request):
        return {"backbone": request.getfixturevalue(cls.checkpoint), "xla": "off"}


class TestSmolLm(Writers):
    model_name = "smollm"
    checkpoint = "tiny_llama"


class TestFlanT5(Writers):
    model_name = "flan-t5"
    checkpoint = "tiny_t5"
