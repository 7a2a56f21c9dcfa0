import keras
import numpy as np
import pytest

import captionzoo


@pytest.mark.parametrize("model", ["perceiver", "text-cnn"])
@pytest.mark.slow
def test_keras_fits_a_model_on_our_batches(model, prepared_scenes, scenes, sentences):
    data = prepared_scenes.folder if model == "perceiver" else sentences
    fitting = captionzoo.prepare_fit(model, data, "tiny", precision="float32")
    first = fitting.training[0][0]["tokens"]
    fitting.model.compile(keras.optimizers.AdamW(5e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = fitting.model.fit(fitting.training, validation_data=fitting.validation, epochs=4, verbose=0).history
    assert losses["val_loss"][-1] < 0.9 * losses["val_loss"][0]
    assert not np.array_equal(fitting.training[0][0]["tokens"], first)
    if model == "perceiver":
        assert fitting.captioner().caption(scenes / "test-0000.png")
