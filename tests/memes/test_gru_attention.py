"""What the meme captioner must do beyond the Generator contract."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from captionzoo.data_pipeline.batching.packing import pack_texts
from captionzoo.data_pipeline.vocabulary import PAD, START, UNKNOWN
from captionzoo.zoo.gru_attention import GruAttention, GruAttentionConfig

SIZE = 8
CONFIG = GruAttentionConfig(
    width=8, layers=1, vocabulary_size=SIZE, learned_words=6, known_words=9, vector_width=2, traits=1, emotions=2
)
TEXTS = [[4, SIZE + 1, 5, SIZE + 2], [5, SIZE, SIZE + 1, 6]]


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return GruAttention.create(CONFIG)


def sentence(padding=0):
    words = np.array([[4, 8, UNKNOWN] + [PAD] * padding], "int32")
    return {"words": words, "traits": np.ones((*words.shape, 1), "float32"), "emotion": np.ones(1, "int32")}


def forced(model, texts, padding=0):
    return model(sentence(padding) | pack_texts([texts], 5 * len(texts), 9)).numpy()[0]


def test_padding_changes_nothing_and_is_never_copied(model):
    padded = forced(model, TEXTS[:1], padding=3)
    np.testing.assert_allclose(padded[:, :-3], forced(model, TEXTS[:1]), atol=1e-5)
    assert tf.nn.softmax(padded).numpy()[:, -3:].max() < 1e-9


def test_a_form_that_is_asked_for_is_the_only_choice_and_keeps_its_probability(model):
    context, cache = model.prefill(model.encode(sentence() | {"form": np.array([5], "int32")}), 1, 2)
    asked = tf.nn.softmax(model.step(context, cache, tf.constant([[START]]), tf.constant(0))[0]).numpy()[0, 0]
    assert np.flatnonzero(asked).tolist() == [UNKNOWN, 5]
    assert asked[5] == pytest.approx(tf.nn.softmax(forced(model, TEXTS[:1])).numpy()[0, 5], abs=1e-6)
