import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from captionzoo.checkpoints.run_folder import Description, Progress, Run
from captionzoo.errors import UserError
from captionzoo.trainers.profiling import Profiler
from captionzoo.trainers.tracking import Tracker


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.begin(Description("perceiver", "tiny", "", {}, {"width": 32}, {}, {}, "", {}))
    return run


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


def test_offline_tracking_stays_in_the_run_folder(run, requests, monkeypatch, tmp_path_factory, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path_factory.mktemp("wandb")))
    progress = Progress(step=25, loss=1.375, history=[{"step": 25, "validation_loss": 2.625}])
    with closing(Tracker(run, Progress(), 0, examples="captions", wandb_project="zoo")) as tracker:
        tracker.step(progress, 0.5, 0.001)
        tracker.validation(progress, ["private.jpg: a caption"])
    wandb = sys.modules["wandb"]
    assert not wandb.env.error_reporting_enabled()
    wandb.teardown()

    [record] = run.logs.glob("wandb/offline-run-*/*.wandb")
    assert [text in record.read_bytes() for text in (b"1.375", b"2.625", b"perceiver", b"private")] == [1, 1, 1, 0]
    assert (requests, capsys.readouterr().out) == ([], "")


def test_tracking_without_its_extra_names_the_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    Tracker(run, Progress(), 0, examples="captions", wandb_project=None).close()
    with pytest.raises(UserError, match=r"\[wandb\]"):
        Tracker(run, Progress(), 0, examples="captions", wandb_project="zoo")


@pytest.mark.parametrize(("steps", "traces", "last_line"), [(30, 1, "tensorboard --logdir"), (3, 0, "Too few steps")])
def test_a_profile_counts_each_new_shape_as_compiling_and_leaves_a_trace(tmp_path, steps, traces, last_line):
    with closing(Profiler(tmp_path)) as profiler:
        for step in range(steps):
            with profiler.phase("input"):
                batches = [{"tokens": np.zeros(1 + step % 2)}]
            with profiler.step(batches):
                pass
    assert profiler.counts == {"input": steps, "compile": 2, "step": steps - 2}
    assert len(list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))) == traces
    assert last_line in profiler.report()
