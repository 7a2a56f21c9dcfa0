"""What `train` takes from a caller, and what it leaves alone."""

import os
import random
import subprocess
import sys

import keras
import numpy as np
import pytest

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UserError
from captionzoo.trainers import trainer
from captionzoo.trainers.losses import label_loss


def backwards(model, batch, training):
    flipped = batch | {"labels": 1 - batch["labels"]} if training else batch
    return label_loss(model(batch), flipped, smoothing=0, training=training)


def test_an_own_objective_is_what_is_learned_and_is_needed_to_resume(quickly, tmp_path):
    quickly(tmp_path, steps=40, save_every=None, objective=backwards)
    assert Run(tmp_path).load_latest()[1].history[-1]["validation_accuracy"] == 0
    with pytest.raises(UserError, match="objective was own:backwards and is now default"):
        quickly(tmp_path, steps=41)
    assert quickly(tmp_path, steps=41, objective=backwards).first_step == 40


@pytest.mark.parametrize("name", ["objective", "optimizer"])
def test_a_name_that_stands_for_nothing_is_refused(quickly, tmp_path, name):
    with pytest.raises(UserError, match=f'Unknown {name} "own:mine"'):
        quickly(tmp_path, **{name: "own:mine"})


@pytest.mark.slow
def test_an_own_optimizer_is_stored_and_a_callback_can_change_its_rate(quickly, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_STEPS_BETWEEN_VALIDATIONS", 4)
    optimizer = keras.optimizers.SGD(0.5)
    standstill = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate if epoch == 0 else 0.0)
    quickly(tmp_path / "a", save_every=4, optimizer=optimizer, callbacks=[standstill], settings={"averaging": 0})
    state, progress = Run(tmp_path / "a").load_latest()
    assert [name for name in state if name.startswith("optimizer")] == ["optimizer/0", "optimizer/1"]
    assert [entry["step"] for entry in progress.history] == [4, 6]
    assert progress.history[0]["validation_loss"] == progress.history[1]["validation_loss"]
    assert quickly(tmp_path / "b", optimizer=optimizer).step == 6


def test_a_keras_callback_stops_the_run_which_can_then_go_on(quickly, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_STEPS_BETWEEN_VALIDATIONS", 1)
    history = keras.callbacks.History()
    impatient = keras.callbacks.EarlyStopping("val_loss", min_delta=10, patience=2)
    assert quickly(tmp_path, steps=10, callbacks=[history, impatient]).step == 3
    stored = Run(tmp_path).load_latest()[1].history
    assert history.history["val_loss"] == [entry["validation_loss"] for entry in stored]
    assert quickly(tmp_path, steps=10).first_step == 3


def test_training_leaves_the_hosts_generators_alone(quickly, tmp_path):
    def draws():
        return random.random(), np.random.random()

    random.seed(5)
    np.random.seed(5)
    expected = draws()
    random.seed(5)
    np.random.seed(5)
    quickly(tmp_path)
    assert draws() == expected


def test_importing_listing_and_reading_a_run_load_no_keras_and_set_no_variable(quickly, tmp_path):
    quickly(tmp_path)
    script = (
        "import os, sys\n"
        "before = dict(os.environ)\n"
        "from captionzoo.checkpoints.run_folder import Run\n"
        "from captionzoo.runtime.devices import on_gpu\n"
        "from captionzoo.zoo.registry import architectures\n"
        "run = Run(sys.argv[1])\n"
        "assert (run.architecture.task, on_gpu()) == ('emotion', False) and run.best_weights() and architectures()\n"
        "assert not {'keras', 'tensorflow', 'jax'} & sys.modules.keys()\n"
        "assert dict(os.environ) == before\n"
    )
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "HF_", "XLA_"))}
    line = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(line, env=bare | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_run_resumes_in_another_precision(quickly, tmp_path):
    quickly(tmp_path, settings={"precision": "mixed_float16"})
    assert "loss_scale" in Run(tmp_path).load_latest()[0]
    assert quickly(tmp_path, steps=8, settings={"precision": "float32"}).first_step == 6
    assert "loss_scale" not in Run(tmp_path).load_latest()[0]
