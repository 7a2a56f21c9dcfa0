import numpy as np
import pytest

from captionzoo import training
from captionzoo.checkpoints.run_folder import Run
from captionzoo.runtime.backend import Gpu
from captionzoo.runtime.compiling import compiled
from captionzoo.trainers import device_input


@pytest.mark.parametrize("memory", [0, 10**9])
def test_the_device_makes_the_pictures_that_pillow_does(prepared_scenes, monkeypatch, memory):
    monkeypatch.setattr(device_input, "gpu_bytes", lambda: memory)
    _, on_host = training.plan_job("perceiver", prepared_scenes.folder, "tiny")
    job = device_input.augmenting_on_device(on_host)
    batch, expected = job.training_batches.batch(3), on_host.training_batches.batch(3)
    assert ("pictures" in batch) == (memory == 0)
    made = compiled(job.augment, xla=False)(batch | job.constants)
    assert np.abs(np.int32(made["pictures"]) - expected.pop("pictures")).max() <= 2
    np.testing.assert_equal({name: batch[name] for name in expected}, expected)


@pytest.mark.slow
def test_a_run_fed_as_a_gpu_is_learns_the_same(quickly, prepared_scenes, tmp_path, monkeypatch):
    options = {"model": "perceiver", "data": prepared_scenes.folder, "save_every": None}
    quickly(tmp_path / "host", **options)
    monkeypatch.setattr(device_input, "gpu_bytes", lambda: 10**9)
    monkeypatch.setattr(training, "on_gpu", lambda: True)
    monkeypatch.setattr(training, "gpus", lambda: [Gpu("card", 8)])
    monkeypatch.delattr("captionzoo.data_pipeline.batching.batches.vary")
    quickly(tmp_path / "device", **options)
    host, device = (Run(tmp_path / name).load_latest()[1] for name in ("host", "device"))
    assert (device.examples, device.loss) == (host.examples, pytest.approx(host.loss, rel=1e-3))
