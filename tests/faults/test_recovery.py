"""Faults at the moments that a random kill would seldom hit."""

import itertools
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.preparing import stages
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.errors import UserError
from captionzoo.exports.saved_model import STRINGS, write_saved_model
from captionzoo.storage import replacing

HARM = {
    "cut short": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "a weight": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    "its progress": lambda content: content.replace(b'step\\": 6', b'step\\": 5'),
    "a name": lambda content: content.replace(b"words.learned", b"words.learnee"),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, harm):
    latest, previous = run / "latest.safetensors", (run / "previous.safetensors").read_bytes()
    latest.write_bytes(HARM[harm](latest.read_bytes()))
    state, progress = Run(run).resume()
    assert progress.step == 4
    Run(run).save_latest(state, replace(progress, step=5))
    assert (run / "previous.safetensors").read_bytes() == previous


def test_training_from_the_checkpoint_before_ends_the_same(faults, quickly, run, unbroken):
    (run / "latest.safetensors").write_bytes(b"")
    assert quickly(run).first_step == 4
    assert faults.weights(run.parent) == faults.weights(unbroken.parent)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"])
def test_without_a_checkpoint_the_best_weights_are_not_trained_over(faults, quickly, run, harm):
    for name in ("latest", "previous"):
        harm(run / f"{name}.safetensors")
    before = faults.contents(run)
    with pytest.raises(UserError, match="--from"):
        quickly(run)
    assert faults.contents(run) == before


def test_a_kill_between_the_latest_and_the_best_weights_is_made_up_for(faults, quickly, run, unbroken):
    Run(run).save_best({name: 0 * array for name, array in Run(run).best_weights().items()})
    (run / ".partial-best.safetensors").write_bytes(b"half")
    assert quickly(run).first_step == 6
    assert faults.contents(run) == faults.contents(unbroken)


def test_weights_that_are_not_finite_replace_nothing(faults, run):
    before, (state, progress) = faults.contents(run), Run(run).load_latest()
    state["average/words.learned"][0, 0] = float("nan")
    with pytest.raises(UserError, match="last good"):
        Run(run).save_latest(state, replace(progress, step=7, best_step=7))
    assert faults.contents(run) == before


@pytest.mark.parametrize(("room", "named"), [(10_000, "latest.safetensors"), (10, "logs")])
def test_a_full_disk_is_named_and_the_run_is_kept(faults, quickly, run, unbroken, full_disk, room, named):
    with pytest.raises(UserError, match=rf"^Cannot write \S*{named} \(File too large\)"), full_disk(room):
        quickly(run, steps=8)
    assert faults.weights(run.parent) == faults.weights(unbroken.parent)


def test_a_dead_input_worker_costs_no_step(quickly, run):
    class Fatal:
        def __init__(self, batches):
            self.batches, self.batches_per_epoch = batches, batches.batches_per_epoch

        def batch(self, index):
            return self.batches.batch(index) if index < 40 else os._exit(1)

    def with_fatal_batches(job):
        return replace(job, training_batches=Fatal(job.training_batches))

    with pytest.raises(UserError, match="worker process died"):
        quickly(run, steps=99, save_every=None, workers=1, adjust=with_fatal_batches)
    assert 30 < Run(run).load_latest()[1].step <= 40


def test_prepare_goes_on_after_a_full_disk(faults, scenes, prepared_scenes, tmp_path, full_disk):
    for room in (20_000, 700_000):  # first the ledger has no room, then the pictures
        with pytest.raises(UserError, match="Free some space"), full_disk(room):
            prepare(scenes, tmp_path, picture_size=48, workers=0)
    prepare(scenes, tmp_path, picture_size=48, workers=0)
    assert faults.contents(tmp_path) == faults.contents(prepared_scenes.folder)


def test_prepare_decodes_nothing_twice_however_often_its_last_moves_are_cut_off(faults, tmp_path, monkeypatch):
    write_scenes(tmp_path / "scenes", {"train": 3})
    expected = faults.contents(prepare(tmp_path / "scenes", tmp_path / "unbroken").folder)
    move, moves = Path.replace, itertools.count()

    def every_other(path, target):
        if target.parent == tmp_path / "out":
            monkeypatch.setattr(stages, "decode_pictures", None)
            if next(moves) % 2:
                raise KeyboardInterrupt
        return move(path, target)

    monkeypatch.setattr(Path, "replace", every_other)
    for _ in range(20):
        with pytest.raises(KeyboardInterrupt):
            prepare(tmp_path / "scenes", tmp_path / "out")
    monkeypatch.setattr(Path, "replace", move)
    assert faults.contents(prepare(tmp_path / "scenes", tmp_path / "out").folder) == expected


def test_an_export_that_a_kill_left_aside_comes_back_even_on_a_full_disk(faults, tmp_path, full_disk):
    serving = tf.function(lambda texts: {"texts": texts}, input_signature=[STRINGS], autograph=False)
    write_saved_model(serving, tmp_path / "out", {})
    before = faults.contents(tmp_path)
    (tmp_path / ".partial-out" / "new").mkdir(parents=True)
    shutil.move(tmp_path / "out", tmp_path / ".partial-out" / "old")
    with pytest.raises(UserError, match="Free some space"), full_disk(100):
        write_saved_model(serving, tmp_path / "out", {})
    assert faults.contents(tmp_path) == before


def test_writers_of_one_file_take_turns_and_clear_what_a_killed_one_left(tmp_path):
    (tmp_path / ".partial-file").write_text("left by a kill")
    (tmp_path / ".partial-file.lock").touch()
    seen = set()

    def write(letter):
        for _ in range(10):
            with replacing(tmp_path / "file") as scratch:
                for _ in range(20):
                    with scratch.open("a") as stream:
                        stream.write(letter)
            seen.add((tmp_path / "file").read_text())

    writers = [threading.Thread(target=write, args=(letter,)) for letter in "ab"]
    for act in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            act(writer)
    assert seen == {"a" * 20, "b" * 20}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
