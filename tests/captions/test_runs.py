import json
import shutil
import signal
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.errors import UserError
from captionzoo.trainers import trainer

QUICK = {"xla": "off", "precision": "float32"}  # compiling takes longer than these runs do


def train(data, out, **options):
    return captionzoo.train("perceiver", getattr(data, "folder", data), out, preset="tiny", **options)


def without_samples(job):
    return replace(job, sampler=None)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name}


@pytest.fixture
def run_copy(scenes_run, tmp_path):
    return shutil.copytree(scenes_run, tmp_path / "moved")


@pytest.mark.parametrize("settings", [{"accumulate": 2}, QUICK | {"dropout": 0.1, "optimizer": "lamb"}])
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(prepared_scenes, tmp_path, settings):
    options = {"steps": 14, "settings": settings, "adjust": without_samples}
    unbroken = train(prepared_scenes, tmp_path / "unbroken", **options)
    ctrl_c = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda at, logs: at == 6 and signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        train(prepared_scenes, tmp_path / "broken", callbacks=[ctrl_c], **options)
    assert Run(tmp_path / "broken").best_weights().keys() == Run(tmp_path / "unbroken").best_weights().keys()
    resumed = train(prepared_scenes, tmp_path / "broken", workers=1, **options)
    assert (resumed.first_step, resumed.step, resumed.loss) == (7, 14, unbroken.loss)
    np.testing.assert_equal(Run(tmp_path / "broken").load_latest()[0], Run(tmp_path / "unbroken").load_latest()[0])


@pytest.mark.slow
def test_a_finished_run_is_left_alone_and_a_larger_budget_goes_on(prepared_scenes, run_copy):
    before = files_in(run_copy)
    again = train(prepared_scenes, run_copy, steps=300, settings={"patience": 0, "seed": 0})
    assert (again.first_step, again.step, files_in(run_copy)) == (300, 300, before)
    longer = train(prepared_scenes, run_copy, steps=303, settings={"patience": 0}, adjust=without_samples)
    assert (longer.first_step, longer.step) == (300, 303)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"patience": 0, "seed": 4}}, "seed was 0 and is now 4"),
        ({"settings": {}}, "patience was 0 and is now 5"),
        ({"steps": 200}, "budget was 300 steps and is now 200 steps"),
        ({"preset": "small"}, "preset was tiny and is now small"),
        ({"model": "cnn-lstm"}, "model was perceiver and is now cnn-lstm"),
    ],
)
def test_any_other_change_is_refused_by_name(prepared_scenes, run_copy, change, message):
    same = {"model": "perceiver", "preset": "tiny", "steps": 300, "settings": {"patience": 0}}
    with pytest.raises(UserError, match=message):
        captionzoo.train(data=prepared_scenes.folder, out=run_copy, **same | change)


def test_changed_data_is_refused(run_copy, tmp_path):
    write_scenes(tmp_path / "other", {"train": 8, "validation": 2}, seed=1)
    with pytest.raises(UserError, match="other data"):
        train(tmp_path / "other", run_copy, steps=400, settings={"patience": 0})


@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_a_folder_that_is_not_a_run_is_not_touched(prepared_scenes, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="not a"):
        train(prepared_scenes, tmp_path, steps=1)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_two_trainers_cannot_share_a_folder(prepared_scenes, run_copy):
    with Run(run_copy).claimed(), pytest.raises(UserError, match="Another process"):
        train(prepared_scenes, run_copy, steps=400)


def test_a_newer_format_and_damaged_weights_are_named(run_copy):
    weights = run_copy / "best.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(UserError, match=r"best\.safetensors is damaged"):
        captionzoo.Captioner.load(run_copy)
    (run_copy / "run.json").write_text(json.dumps({"format": "captionzoo-run", "version": 99}))
    with pytest.raises(UserError, match="version 99"):
        captionzoo.Captioner.load(run_copy)


def test_a_loss_that_blows_up_replaces_no_weights(prepared_scenes, tmp_path):
    with pytest.raises(UserError, match="last good"):
        train(prepared_scenes, tmp_path, steps=40, save_every=1, settings=QUICK | {"learning_rate": 1e12})
    state, progress = Run(tmp_path).load_latest()
    assert progress.step > 0
    assert all(np.isfinite(array).all() for array in state.values())


def test_a_budget_in_minutes_ends_on_time(prepared_scenes, tmp_path):
    result = train(prepared_scenes, tmp_path, minutes=0.05, settings=QUICK, adjust=without_samples)
    history = Run(tmp_path).load_latest()[1].history
    assert result.seconds >= 3
    assert all(entry["seconds"] < 3 for entry in history[:-1])


@pytest.mark.slow
def test_training_stops_early_and_keeps_the_best_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_STEPS_BETWEEN_VALIDATIONS", 1)
    write_scenes(tmp_path / "few", {"train": 3, "validation": 12})
    settings = QUICK | {"patience": 2, "augment": 0}
    result = train(tmp_path / "few", tmp_path / "run", steps=400, settings=settings, adjust=without_samples)
    history = Run(tmp_path / "run").load_latest()[1].history
    assert result.step == result.best_step + 40 < 400
    kept = captionzoo.evaluate(tmp_path / "run", tmp_path / "few", "validation")
    [best] = [entry for entry in history if entry["step"] == result.best_step]
    assert best["validation_score"] == max(entry.get("validation_score", 0) for entry in history)
    assert kept["loss"] == pytest.approx(best["validation_loss"], rel=1e-3)


def test_the_score_picks_the_best_weights_once_the_loss_stalls(prepared_scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_STEPS_BETWEEN_VALIDATIONS", 1)
    scores = iter([1, 3, 2, 2])

    def scripted(job):
        return replace(job, sampler=None, scorer=lambda model: scores.__next__)

    frozen = QUICK | {"patience": 2, "learning_rate": 1e-30, "averaging": 0}
    result = train(prepared_scenes, tmp_path, steps=10, settings=frozen, adjust=scripted)
    assert (result.best_step, result.step) == (3, 5)


def test_fine_tuning_keeps_what_was_learned_and_grows_the_vocabulary(scenes_run, tmp_path):
    (tmp_path / "mine").mkdir()
    for shade in range(4):
        Image.new("RGB", (40, 40), (shade * 20, 0, 0)).save(tmp_path / "mine" / f"{shade}.png")
        (tmp_path / "mine" / f"{shade}.txt").write_text("a starless night")
    settings = QUICK | {"learning_rate": 1e-9}
    train(
        tmp_path / "mine", tmp_path / "run", steps=1, start_from=scenes_run, settings=settings, adjust=without_samples
    )
    old, new = (Run(folder) for folder in (scenes_run, tmp_path / "run"))
    old_words, new_words = (run.description.preprocessing["vocabulary"]["tokens"] for run in (old, new))
    assert new_words == [*old_words, "night", "starless"]
    for name, weights in old.best_weights().items():
        np.testing.assert_allclose(new.best_weights()[name][: len(weights)], weights, atol=1e-6)


@pytest.mark.slow
def test_an_ensemble_is_scored_by_the_mean_of_its_members_probabilities(exact, prepared_scenes, scenes_run, tmp_path):
    settings = QUICK | {"picture_size": 16}
    data = prepared_scenes.folder
    captionzoo.train("cnn-lstm", data, tmp_path, preset="tiny", steps=1, settings=settings, adjust=without_samples)
    learned, unlearned, both = (
        captionzoo.evaluate(runs, data) for runs in (scenes_run, tmp_path, [scenes_run, tmp_path])
    )
    assert both.keys() == learned.keys()
    assert learned["loss"] < both["loss"] < min(learned["loss"] + np.log(2), unlearned["loss"])
    assert both["cider"] > unlearned["cider"]
