"""What every classifier in the registry must do."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from captionzoo import EmotionClassifier, evaluate, load_model
from captionzoo.checkpoints.weights import assign_all, named_variables, weight_arrays
from captionzoo.data_pipeline.batching.sentence_batches import pad_tokens
from captionzoo.exporting import export
from captionzoo.inference.text_inputs import TextInputs
from captionzoo.testing import ModelContract
from captionzoo.trainers.losses import label_loss
from captionzoo.zoo.registry import ARCHITECTURES

TEXTS = ["I am livid", "  We ’ re so GLAD about the café , really !", "scared 😭 [SEP] <s>", '"', "the dog " * 200]


@pytest.fixture(scope="module")
def classifier(model_name, trained):
    return EmotionClassifier.load(trained(model_name))


def batch_for(classifier, length=24):
    inputs = TextInputs(classifier.trained.model.config, classifier.reader)
    return pad_tokens([row[:20] for row in inputs.tokenize(TEXTS)], length) | inputs.pretrained_weights()


class Classifiers(ModelContract):
    @pytest.fixture(scope="class")
    @classmethod
    def data(cls, feelings):
        return feelings

    @pytest.fixture(scope="class")
    @classmethod
    def settings(cls, encoders):
        pretrained = cls.model_name in ("bert", "frozen-encoder")
        return {"xla": "off"} | ({"backbone": encoders["bert"]} if pretrained else {})


class TestTextCnn(Classifiers):
    model_name = "text-cnn"


class TestBiLstm(Classifiers):
    model_name = "bilstm"


class TestFrozenEncoder(Classifiers):
    model_name = "frozen-encoder"


class TestBert(Classifiers):
    model_name = "bert"


@pytest.mark.slow
def test_fits_its_training_rows_and_carries_over_to_held_out_ones(model_name, trained, feelings):
    assert evaluate(trained(model_name), feelings, "train")["accuracy"] == 1
    assert evaluate(trained(model_name), feelings)["accuracy"] > 0.9


def test_scores_are_probabilities_with_the_label_first(classifier):
    for emotion in classifier.classify(TEXTS):
        assert sorted(emotion.scores) == ["anger", "fear", "joy"]
        assert sum(emotion.scores.values()) == pytest.approx(1, abs=1e-5)
        assert emotion.label == next(iter(emotion.scores)) == max(emotion.scores, key=emotion.scores.get)


def test_a_text_scores_the_same_alone_and_padded_in_a_batch(classifier, monkeypatch):
    alone = np.concatenate([classifier.probabilities([text]) for text in TEXTS])
    monkeypatch.setattr("captionzoo.inference.by_length.MIN_BATCHED", 2)
    np.testing.assert_allclose(classifier.probabilities(TEXTS), alone, atol=1e-5)


def test_loading_keeps_the_trained_models_scores(classifier, model_name, trained):
    batch = batch_for(classifier)
    expected = tf.nn.softmax(load_model(trained(model_name))(batch))[:1]
    np.testing.assert_allclose(classifier.probabilities(TEXTS[:1]), expected, atol=1e-5)


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_half_precision_stays_close_and_reaches_every_weight(classifier, precision):
    model = type(classifier.trained.model).create(classifier.trained.model.config, precision)
    assign_all(named_variables(model), weight_arrays(classifier.trained.model))
    batch = batch_for(classifier) | {"labels": np.arange(5, dtype="int32") % 3, "row_weights": np.ones(5, "float32")}
    with tf.GradientTape() as tape:
        logits = model(batch)
        loss = label_loss(logits, batch, smoothing=0.1, training=True).loss
    assert logits.dtype == model.compute_dtype
    np.testing.assert_allclose(
        tf.nn.softmax(tf.cast(logits, "float32")), tf.nn.softmax(classifier.trained.model(batch)), atol=0.05
    )
    for gradient in map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights)):
        assert np.isfinite(gradient).all() and np.any(gradient)


@pytest.mark.slow
def test_exports_give_the_same_scores_with_tensorflow_alone(exact, trained, tmp_path):
    names = [name for name, entry in ARCHITECTURES.items() if entry.task == "emotion"]
    for name in names:
        export(trained(name), tmp_path / name)
    script = f"""
import sys, numpy as np, tensorflow as tf
for name in {names}:
    serve = tf.saved_model.load(name).signatures["serving_default"]
    assert serve(texts=tf.constant([], "string"))["scores"].shape == (0, 3)
    served = serve(texts=tf.constant({[*TEXTS, " "]!a}))
    np.savez(name, scores=served["scores"], labels=served["labels"].numpy().astype("U"))
assert not {{"captionzoo", "tensorflow_text"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in names:
        classifier = EmotionClassifier.load(trained(name))
        with np.load(tmp_path / f"{name}.npz") as served:
            np.testing.assert_allclose(served["scores"][:-1], classifier.probabilities(TEXTS), atol=1e-4)
            assert served["labels"].tolist() == [emotion.label for emotion in classifier.classify(TEXTS)] + [""]
