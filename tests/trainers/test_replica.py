import itertools

import keras
import numpy as np
import pytest

from captionzoo.data_pipeline.batching.shortlist import shortlist_targets
from captionzoo.trainers.config import OPTIMIZERS, TrainingConfig
from captionzoo.trainers.losses import Sums, next_token_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.trainers.replica import Replica
from captionzoo.zoo.contracts import ZooModel
from captionzoo.zoo.layers import Dropout, TiedEmbedding


class Bigram(ZooModel):
    def __init__(self, config):
        super().__init__(config)
        self.words = TiedEmbedding(config, 8)
        self.followers = TiedEmbedding(config, 8)

    def call(self, batch, training=False):
        return self.followers.logits(self.words(batch["tokens"]), batch.get("shortlist"))

    def example_batch(self):
        return batch_of([[4, 5]])


class Stateful(Bigram):
    def __init__(self, config):
        super().__init__(config)
        self.norm = keras.layers.BatchNormalization(momentum=0.5)
        self.dropout = Dropout(0.5)

    def call(self, batch, training=False):
        return self.followers.logits(self.dropout(self.norm(self.words(batch["tokens"]))))


def batch_of(rows):
    tokens = np.array(rows, "int32")
    return {"tokens": tokens, "positions": np.zeros_like(tokens), "targets": np.where(tokens > 0, tokens + 1, 0)}


def learner(precision="float32", kind=Bigram, objective=None, **settings):
    keras.utils.set_random_seed(0)
    return Replica(kind.create(12, precision), objective or Supervised(next_token_loss), TrainingConfig(**settings))


def test_accumulating_uneven_batches_equals_one_large_batch():
    rows = [[4, 5, 6], [7, 0, 0], [8, 9, 0], [4, 0, 0], [10, 4, 5]]
    whole, parts = learner(optimizer="radam"), learner(optimizer="radam")
    for _ in range(3):
        np.testing.assert_allclose(
            parts.step([batch_of([row]) for row in rows], 1.0), whole.step([batch_of(rows)], 1.0), 1e-6
        )
    for name, expected in whole.state().items():
        np.testing.assert_allclose(parts.state()[name], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "precision"), [*zip(OPTIMIZERS, itertools.cycle(["mixed_float16", "mixed_bfloat16", "float32"]))]
)
def test_each_optimizer_and_precision_learns(optimizer, precision):
    student = learner(precision, optimizer=optimizer)
    losses = [Sums(*student.step([batch_of([[4, 5, 6, 7]])], 0.05)).loss for _ in range(120)]
    assert losses[-1] < losses[0] / 3


def test_the_weights_come_back_after_the_averages_are_used():
    student = learner()
    for _ in range(20):
        student.step([batch_of([[4, 5]])], 0.05)
    before = student.state()
    with student.averaged():
        np.testing.assert_array_equal(student.model.words.table, before["average/words.table"])
        np.testing.assert_equal(student.state(), before)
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
    assert np.array(sampled.stacked()) == pytest.approx(np.array(full.stacked()), rel=0.003)


def test_batch_norm_moves_once_a_step_by_the_mean_of_its_batches_and_is_averaged():
    student = learner(kind=Stateful)
    table = student.model.words.table.numpy()
    student.step([batch_of([[4, 5]]), batch_of([[6, 7]])], 0.0)
    state, expected = student.state(), 0.5 * table[4:8].mean(axis=0)
    np.testing.assert_allclose(state["model/norm.moving_mean"], expected, atol=1e-7)
    np.testing.assert_allclose(state["average/norm.moving_mean"], 0.9 * expected, atol=1e-7)


def test_each_step_and_each_place_in_it_draws_its_own_dropout_masks():
    def through_sublayers(model, batch, training):
        logits = model.followers.logits(model.dropout(model.words(batch["tokens"])))
        return next_token_loss(100 * logits, batch, smoothing=0, training=training)

    student, batch = learner(kind=Stateful, objective=through_sublayers), batch_of([[4, 5, 6]])
    first, again, second = (float(student.summed_passes([batch], place).sums[0]) for place in (0, 0, 1))
    assert first == again != second
    assert float(student.step([batch, batch], 0.0)[0]) == pytest.approx(first + second)
    assert float(student.step([batch], 0.0)[0]) not in (first, second)


def test_a_loss_that_a_layer_adds_is_minimised():
    class Penalised(Bigram):
        def call(self, batch, training=False):
            self.add_loss(keras.ops.square(self.words.table[11, 0] - 1))
            return super().call(batch)

    student = learner(kind=Penalised, weight_decay=0)
    for _ in range(100):
        student.step([batch_of([[4, 5]])], 0.02)
    assert student.model.words.table.numpy()[11, 0] == pytest.approx(1, abs=0.1)


def test_an_overflow_in_float16_moves_nothing_but_the_scale():
    def huge(model, batch, training):
        sums = Supervised(next_token_loss)(model, batch, training)
        return sums._replace(loss=sums.loss * 2.0**100)

    student = learner("mixed_float16", objective=huge)
    student.loss_scale.factor.assign(2.0**40)
    before = student.state()
    student.step([batch_of([[4, 5]])], 0.05)
    np.testing.assert_equal(student.state(), before | {"loss_scale": 2.0**39})


def test_a_state_moves_between_precisions_even_as_keras_scaled_it():
    half, full = learner("mixed_float16"), learner()
    half.step([batch_of([[4, 5]])], 0.05)
    state = half.state()
    expected = {name: array for name, array in state.items() if name != "loss_scale"}
    full.restore(state)
    np.testing.assert_equal(full.state(), expected)
    half.restore(expected)

    wrapped = keras.optimizers.LossScaleOptimizer(half.optimizer)
    wrapped.build(half.model.trainable_weights)
    fresh = learner()
    fresh.restore(expected | {f"optimizer/{index}": each.numpy() for index, each in enumerate(wrapped.variables)})
    np.testing.assert_equal(fresh.state(), expected)
