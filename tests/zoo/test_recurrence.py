import keras
import numpy as np
import pytest
import tensorflow as tf

from captionzoo.zoo.bilstm import BothWays
from captionzoo.zoo.cnn_lstm import LstmCell
from captionzoo.zoo.gru_attention import GruCell
from captionzoo.zoo.recurrence import Recurrence


def test_both_ways_equals_the_keras_layers_whose_weights_it_stores():
    words, lengths = np.random.default_rng(0).normal(size=(3, 6, 5)).astype("float32"), np.array([6, 1, 4], "int32")
    theirs, ours = keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True)), BothWays(4)
    expected = theirs(words, mask=tf.sequence_mask(lengths)).numpy()
    ours.build(words.shape)
    ours.set_weights(theirs.get_weights())
    for found, wanted, length in zip(ours(words, lengths).numpy(), expected, lengths, strict=True):
        np.testing.assert_allclose(found[:length, :4], wanted[:length, :4], atol=1e-6)
        np.testing.assert_allclose(found[:length, 4:], wanted[:length, 4:][::-1], atol=1e-6)


@pytest.mark.parametrize("cell", [LstmCell, GruCell])
def test_gradients_keep_no_copy_of_the_kernel_for_each_step(cell):
    layer, inputs = Recurrence(cell(5)), tf.ones((2, 7, 5 * cell.gate_count + 1))
    layer(inputs)

    @tf.function(jit_compile=True, autograph=False)
    def gradients(inputs):
        with tf.GradientTape() as tape:
            outputs = layer(inputs)
        return tape.gradient(outputs, layer.trainable_weights)

    program = gradients.experimental_get_compiler_ir(inputs)("hlo")
    assert "f32[7,2,5]" in program
    assert f"f32[7,5,{5 * cell.gate_count}]" not in program
