import keras
import numpy as np
import pytest
from keras import ops

from captionzoo.data_pipeline.batching.shortlist import shortlist_targets
from captionzoo.trainers.config import OPTIMIZERS, TrainingConfig
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.losses import next_token_loss
from captionzoo.zoo.contracts import ZooModel
from captionzoo.zoo.layers import TiedEmbedding


class Bigram(ZooModel):
    def __init__(self, config):
        super().__init__(config)
        self.words, self.followers = TiedEmbedding(config, 8), TiedEmbedding(config, 8)

    def call(self, batch, training=False):
        return self.followers.logits(self.words(batch["tokens"]), batch.get("shortlist"))

    def example_batch(self):
        return batch_of([[4, 5]])


def batch_of(rows):
    tokens = np.array(rows, "int32")
    return {"tokens": tokens, "positions": np.zeros_like(tokens), "targets": np.where(tokens > 0, tokens + 1, 0)}


def learner(precision="float32", **settings):
    keras.utils.set_random_seed(0)
    return Learner(Bigram.create(12, precision), next_token_loss, TrainingConfig(**settings), {})


def test_accumulating_uneven_batches_equals_one_large_batch():
    rows = [[4, 5, 6], [7, 0, 0], [8, 9, 0], [4, 0, 0], [10, 4, 5]]
    whole, parts = learner(optimizer="radam"), learner(optimizer="radam")
    for _ in range(3):
        assert parts.step([batch_of([row]) for row in rows], 1.0) == pytest.approx(whole.step([batch_of(rows)], 1.0))
    for name, expected in whole.state().items():
        np.testing.assert_allclose(parts.state()[name], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "precision"), [*zip(OPTIMIZERS, ["mixed_float16", "mixed_bfloat16", "float32"], strict=True)]
)
def test_each_optimizer_and_precision_learns(optimizer, precision):
    student = learner(precision, optimizer=optimizer)
    losses = [student.step([batch_of([[4, 5, 6, 7]])], 0.05).loss for _ in range(120)]
    assert losses[-1] < losses[0] / 3


def test_the_weights_come_back_after_the_averages_are_used():
    student = learner()
    for _ in range(20):
        student.step([batch_of([[4, 5]])], 0.05)
    before = student.state()
    with student.averaged():
        np.testing.assert_array_equal(student.model.words.table, before["average/words.table"])
    np.testing.assert_array_equal(student.model.words.table, before["model/words.table"])
    assert not np.allclose(before["average/words.table"], before["model/words.table"])


def test_a_whole_number_will_do_for_any_rate_as_presets_give_them():
    student = learner(averaging=0, weight_decay=0, label_smoothing=0, clip_norm=1, learning_rate=1, warmup=0)
    student.step([batch_of([[4, 5]])], 1)
    np.testing.assert_array_equal(student.state()["average/words.table"], student.model.words.table)


def test_sampled_softmax_estimates_the_full_loss():
    rng = np.random.default_rng(0)
    logits, batch = rng.normal(size=(1, 40, 5000)).astype("float32"), batch_of([[*rng.integers(4, 4999, 38), 0, 0]])
    full = next_token_loss(logits, batch, smoothing=0, training=True)
    short = batch | shortlist_targets(batch["targets"], 5000, rng)
    sampled = next_token_loss(logits[..., short["shortlist"]], short, smoothing=0, training=True)
    assert len(short["shortlist"]) == len(set(short["shortlist"])) == 1024
    assert ops.stack(sampled).numpy() == pytest.approx(ops.stack(full).numpy(), rel=0.003)
