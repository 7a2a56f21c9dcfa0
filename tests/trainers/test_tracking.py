import logging
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from captionzoo.errors import UserError


@pytest.fixture
def requests(monkeypatch):
    """What reaches a local stand-in for both the service and any proxy."""
    seen = []

    class Recorder(BaseHTTPRequestHandler):
        def parse_request(self):
            seen.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        for name in ("WANDB_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield seen
        server.shutdown()


def with_a_sample(job):
    return replace(job, sampler=lambda model: lambda: ["private.jpg: a *caption*"])


def test_tensorboard_reads_the_curves_and_the_samples(quickly, tmp_path):
    result = quickly(tmp_path, adjust=with_a_sample)
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [(point.step, point.value) for point in events.Scalars("loss")] == [(6, pytest.approx(result.loss))]
    assert {"validation_loss", "learning_rate", "sentences_per_second"} < set(events.Tags()["scalars"])
    assert events.Tensors("samples")[0].tensor_proto.string_val == [b"    private.jpg: a *caption*"]


def test_offline_tracking_stays_in_the_run_folder(quickly, tmp_path, requests, monkeypatch, tmp_path_factory, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path_factory.mktemp("wandb")))
    quickly(tmp_path, wandb_project="zoo", adjust=with_a_sample)
    wandb = sys.modules["wandb"]
    assert not wandb.env.error_reporting_enabled()
    wandb.teardown()

    [record] = tmp_path.glob("logs/wandb/offline-run-*/*.wandb")
    assert [text in record.read_bytes() for text in (b"validation_loss", b"text-cnn", b"private.jpg")] == [1, 1, 0]
    assert (requests, capsys.readouterr().out) == ([], "")


def test_tracking_without_its_extra_names_the_install(quickly, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UserError, match=r"\[wandb\]"):
        quickly(tmp_path, wandb_project="zoo")


@pytest.mark.parametrize(("steps", "traces", "last_line"), [(30, 1, "tensorboard --logdir"), (3, 0, "Too few steps")])
def test_a_profile_tells_compiling_from_steps_and_leaves_a_trace(quickly, tmp_path, caplog, steps, traces, last_line):
    with caplog.at_level(logging.INFO, "captionzoo"):
        quickly(tmp_path, steps=steps, profile=True)
    _, *phases, last = caplog.messages[-1].splitlines()
    assert {line.split()[0] for line in phases} == {"input", "compile", "step", "validation", "saving"}
    assert len(list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))) == traces
    assert last_line in last
