"""Real processes, and real signals."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from captionzoo.checkpoints.run_folder import Run


@pytest.mark.slow
def test_prepare_ends_the_same_after_kills(faults, scenes, tmp_path):
    trial = faults.Trial(f"prepare {scenes} --out out --workers 1", "out/**/*", faults.outputs, 3)
    assert faults.withstand(trial, tmp_path, kills=3, seed=0)


@pytest.mark.slow
def test_train_ends_with_the_same_bits_after_kills(faults, sentences, tmp_path):
    words = f"train text-cnn --data {sentences} --out out --preset tiny --steps 60 --save-every 1 --set xla=off"
    assert faults.withstand(faults.Trial(words, "out/*.safetensors", faults.weights, 3), tmp_path, kills=2, seed=0)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.slow
def test_train_opens_no_port_and_a_sigterm_to_its_group_saves_and_leaves_no_worker(sentences, tmp_path):
    words = f"train text-cnn --data {sentences} --out {tmp_path} --preset tiny --steps 100000 --workers 1 --set xla=off"
    line = [sys.executable, "-m", "captionzoo", *words.split()]
    with psutil.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True) as trainer:
        try:
            while not any(b"loss" in events.read_bytes() for events in tmp_path.glob("logs/events*")):
                assert trainer.poll() is None
                time.sleep(0.1)
            family = [trainer, *trainer.children(recursive=True)]
            assert len(family) > 1
            assert [socket for process in family for socket in process.net_connections("inet")] == []
            os.killpg(trainer.pid, signal.SIGTERM)
            said = trainer.communicate(timeout=60)[1]  # the pipe closes only when the workers have gone too
        finally:
            trainer.poll() is None and trainer.kill()
    assert trainer.returncode == 130
    assert f"Saved at step {Run(tmp_path).load_latest()[1].step}." in said
    assert said.endswith("captionzoo: interrupted.\n")
