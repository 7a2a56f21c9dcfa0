"""The zoo's models in other people's code."""

import subprocess
import sys

import keras
import numpy as np
import pytest

import captionzoo

ELSEWHERE = """
import keras, numpy as np
import captionzoo.models

for name in ("alone", "inside"):
    model, batch = keras.saving.load_model(f"{name}.keras"), dict(np.load("batch.npz"))
    np.testing.assert_allclose(model(batch), np.load(f"{name}.npy"), atol=1e-5)
"""


@pytest.mark.slow
def test_a_model_trains_inside_another_and_both_reload_after_one_import(scenes_run, tmp_path):
    model = captionzoo.load_model(scenes_run)
    batch = model.example_batch()
    fourier = batch["fourier"]  # the same for every picture, so it has no batch axis
    inputs = {name: keras.Input(array.shape[1:], dtype=array.dtype.name, name=name) for name, array in batch.items()}
    inputs["fourier"] = keras.Input(batch_shape=fourier.shape, name="fourier")
    outer = keras.Model(inputs, keras.layers.Dense(2)(model(inputs)))
    outer.compile("sgd", "mse", run_eagerly=True)
    before = np.array(model(batch))
    outer.train_on_batch(batch, np.full((1, 2, 2), 100, "float32"))
    assert not np.allclose(before, model(batch))

    np.savez(tmp_path / "batch.npz", **batch)
    for name, each in {"alone": model, "inside": outer}.items():
        each.save(tmp_path / f"{name}.keras")
        np.save(tmp_path / f"{name}.npy", each(batch))
    done = subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
