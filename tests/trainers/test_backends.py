"""The same runs on TensorFlow, in this process, and on JAX, in another."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest

from captionzoo.checkpoints.run_folder import Run
from captionzoo.training import train
from captionzoo.zoo.registry import ARCHITECTURES

pytestmark = pytest.mark.slow

MODELS = [name for name, entry in ARCHITECTURES.items() if entry.task in ("caption", "emotion") and not entry.own_task]
SETTINGS = {"xla": "off", "precision": "float32", "dropout": 0.1, "buckets": 1, "batch_size": 16}
SMALL_RECIPE = {"optimizer": "muon", "batch_norm": True, "contrastive": 0.7}
# Takes each run to step 4, where no TensorFlow can be imported.
ON_JAX = """
import json, sys
from dataclasses import replace
sys.modules["tensorflow"] = None
import captionzoo, keras
class Stop(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs):
        self.model.stop_training = batch == 3
for arguments in json.loads(sys.argv[1]):
    captionzoo.train(**arguments, callbacks=[Stop()], adjust=lambda job: replace(job, sampler=None))
"""


class StopAfter(keras.callbacks.Callback):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.losses = []

    def on_train_batch_end(self, batch, logs=None):
        self.losses.append(logs["loss"])
        self.model.stop_training = batch + 1 == self.step


def on_jax(*words):
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"} | {"KERAS_BACKEND": "jax"}
    return subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)


def on_tensorflow(arguments, until):
    stop = StopAfter(until)
    train(**arguments, callbacks=[stop], adjust=lambda job: replace(job, sampler=None))
    return stop.losses


@pytest.fixture(scope="module")
def relayed(prepared_scenes, sentences, tmp_path_factory):
    """For each model: `train`'s arguments for a run with two steps on each backend, and TensorFlow's six losses."""
    folder = tmp_path_factory.mktemp("backends")
    helpers = runpy.run_path(str(Path(__file__).parents[1] / "emotions" / "conftest.py"))
    encoder = helpers["write_encoder"](tmp_path_factory.mktemp("encoder"), "bert", helpers["word_pieces"]())
    runs, losses = {}, {}
    for model in MODELS:
        data = prepared_scenes.folder if ARCHITECTURES[model].task == "caption" else sentences
        settings = SETTINGS | ({"backbone": str(encoder)} if model in ("bert", "frozen-encoder") else {})
        settings |= SMALL_RECIPE if model == "perceiver" else {}
        runs[model] = {"model": model, "data": str(data), "preset": "tiny", "steps": 6, "settings": settings}
        runs[model] |= {"out": str(folder / model), "save_every": 2}
        snapshot = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda at, logs, name=model: at == 2 and shutil.copytree(folder / "alone", folder / name)
        )
        stop = StopAfter(6)
        alone = runs[model] | {"out": folder / "alone", "callbacks": [stop, snapshot]}
        train(**alone, adjust=lambda job: replace(job, sampler=None))
        shutil.rmtree(folder / "alone")
        losses[model] = stop.losses
    shutil.copytree(folder / "perceiver", folder / "sharded")
    runs["sharded"] = runs["perceiver"] | {"out": str(folder / "sharded"), "devices": 2}
    done = on_jax("-c", ON_JAX, json.dumps([runs[name] for name in ("sharded", *MODELS)]))
    assert done.returncode == 0, done.stderr
    return runs, losses


def test_two_jax_devices_match_one(relayed):
    (one, _), (two, progress) = (Run(relayed[0][name]["out"]).load_latest() for name in ("perceiver", "sharded"))
    assert progress.loss == pytest.approx(relayed[1]["perceiver"][3], rel=1e-3)
    assert np.mean([np.abs(one[name] - two[name]).mean() for name in one if name.startswith("model/")]) < 1e-5


@pytest.mark.parametrize("model", MODELS)
def test_each_backend_resumes_the_others_run_with_the_same_losses(relayed, model, tmp_path):
    arguments, expected = relayed[0][model], relayed[1][model]
    progress = Run(arguments["out"]).load_latest()[1]
    assert (progress.step, progress.loss) == (4, pytest.approx(expected[3], rel=1e-3))
    moved = shutil.copytree(arguments["out"], tmp_path / "run")
    assert on_tensorflow(arguments | {"out": moved}, until=6) == pytest.approx(expected[4:], rel=1e-3)


def test_the_commands_on_jax_import_no_tensorflow_and_say_what_needs_it(scenes, tmp_path):
    script = f"""
import sys
from captionzoo.cli.main import main
run, data = {str(tmp_path / "run")!r}, {str(scenes)!r}
training = ["train", "perceiver", "--data", data, "--out", run, "--preset", "tiny", "--steps", "2"]
assert main(training) == main(["evaluate", run, "--data", data]) == 0
assert main(["caption", data + "/test-0000.png", "--run", run]) == 0
assert main(["export", run, "--out", run + "-export"]) == main([*training, "--input-service", "127.0.0.1:1"]) == 2
assert "tensorflow" not in sys.modules
"""
    done = on_jax("-c", script)
    assert done.returncode == 0, done.stderr
    assert "on CPU with JAX" in done.stderr
    assert done.stderr.count("needs TensorFlow") == 2
