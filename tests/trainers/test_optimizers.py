import keras
import numpy as np
import pytest

from captionzoo.errors import UsageError
from captionzoo.trainers.config import TrainingConfig, typed_settings
from captionzoo.trainers.muon import Muon
from captionzoo.trainers.optimizers import RectifiedAdam


def test_rectified_adam_follows_the_paper():
    gradients = np.random.default_rng(0).normal(size=(12, 3))
    weight, optimizer = keras.Variable(np.ones(3, "float32")), RectifiedAdam(0.1, beta_2=0.98, epsilon=1e-8)
    expected, mean, square, limit = np.ones(3), 0, 0, 2 / 0.02 - 1
    for step, gradient in enumerate(gradients, 1):
        optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [weight])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.98 * square + 0.02 * gradient**2
        length = limit - 2 * step * 0.98**step / (1 - 0.98**step)
        move = mean / (1 - 0.9**step)
        if length > 5:
            rectifier = np.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
            move *= rectifier / np.sqrt(square / (1 - 0.98**step))
        expected -= 0.1 * move
        np.testing.assert_allclose(weight.numpy(), expected, atol=1e-4)


def test_learning_rate_warms_up_and_decays_within_the_budget():
    config = TrainingConfig(warmup=0.1)
    assert [config.schedule(spent) for spent in (0.05, 0.1, 0.55, 1, 1.2)] == pytest.approx([0.5, 1, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"learnig_rate": 1}, 'Did you mean "learning_rate"'), ({"seed": "1.5"}, "whole"), ({"warmup": "nan"}, "number")],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        typed_settings(settings, [TrainingConfig])


@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (3, 3, 4, 12)])
def test_muon_moves_a_kernel_evenly_along_its_gradients_singular_vectors(shape):
    gradients = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32") * np.geomspace(1, 20, shape[-1])
    kernels = [keras.Variable(np.zeros(shape, "float32"), name="kernel") for _ in gradients]
    Muon(1.0).apply([keras.ops.convert_to_tensor(each, "float32") for each in gradients], kernels)
    for kernel, gradient in zip(kernels, gradients, strict=True):
        left, _, right = np.linalg.svd(gradient.reshape(-1, shape[-1]), full_matrices=False)
        move = -kernel.numpy().reshape(-1, shape[-1])
        along = left.T @ move @ right.T / (0.2 * max(move.shape) ** 0.5)
        np.testing.assert_allclose(along, np.diag(np.diag(along)), atol=1e-3)
        assert np.diag(along) == pytest.approx(1, abs=0.35)


def test_muon_leaves_tables_to_adamw():
    tables = [keras.Variable(np.ones((5, 3), "float32"), name="table") for _ in range(2)]
    optimizers = [Muon(0.1, weight_decay=0.1), keras.optimizers.AdamW(0.1, weight_decay=0.1)]
    for gradient in np.random.default_rng(0).normal(size=(3, 5, 3)):
        for optimizer, table in zip(optimizers, tables, strict=True):
            optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [table])
    np.testing.assert_allclose(tables[0].numpy(), tables[1].numpy())
