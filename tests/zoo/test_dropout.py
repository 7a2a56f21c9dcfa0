import numpy as np
import pytest
import tensorflow as tf

from captionzoo.zoo.layers import Dropout

ONES = np.ones((8, 50, 200), "float32")


@pytest.mark.parametrize("xla", [False, True])
def test_each_call_drops_its_share_independently_and_keeps_the_mean(xla):
    dropout = Dropout(0.25, seed=0)
    drop = tf.function(lambda inputs: dropout(inputs, training=True), jit_compile=xla, autograph=False)
    first, second = drop(ONES).numpy(), drop(ONES).numpy()
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (second, *(np.roll(first, 1, axis) for axis in range(3)), np.roll(first, (1, -1), (1, 2))):
        assert np.mean((first == 0) & (other == 0)) == pytest.approx(0.25**2, abs=0.004)
    np.testing.assert_array_equal(dropout(ONES), ONES)


def test_a_noise_shape_drops_whole_vectors():
    dropped = Dropout(0.5, noise_shape=(None, None, 1), seed=0)(ONES, training=True).numpy()
    assert set(np.unique(dropped.mean(axis=-1))) == {0, 2}
