import json
from types import SimpleNamespace

import numpy as np
import pytest

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.shares import Share
from captionzoo.errors import UsageError
from captionzoo.trainers.cluster import open_cluster

ROUNDING = 1e-5
IMPATIENT = "from captionzoo.trainers import strategy_cluster; strategy_cluster.SILENCE_SECONDS = 6\n"
KILLED_IN_STEP_6 = """
import os, signal
from captionzoo.trainers.trainer import Trainer
def step(self, *given, real=Trainer.train_step):
    if self.progress.step == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(self, *given)
Trainer.train_step = step
"""


def ending(process):
    printed, said = process.communicate(timeout=120)
    return SimpleNamespace(status=process.returncode, printed=printed, said=said)


class Numbered:
    def batch(self, index):
        return {"rows": np.arange(7) + 7 * index, "shortlist": np.arange(7)}


@pytest.mark.parametrize(
    ("accumulate", "processes", "devices"), [(1, 2, 1), (4, 2, 1), (3, 2, 1), (2, 3, 2), (6, 2, 2)]
)
def test_replicas_together_see_each_row_of_a_step_once(accumulate, processes, devices):
    seen, made = [], 0
    for process in range(processes):
        share = Share(Numbered(), accumulate, processes * devices, range(process * devices, (process + 1) * devices))
        count = share.batches_per_step
        for own in share.dealt([share.batch(index) for index in range(5 * count, 6 * count)]):
            seen += [row for batch in own for row in batch["rows"]]
            assert all(len(batch["shortlist"]) == 7 for batch in own)
        made += count
    assert sorted(seen) == list(range(5 * 7 * accumulate, 6 * 7 * accumulate))
    assert (made == accumulate) == (accumulate % processes == 0)


@pytest.mark.slow
def test_two_devices_match_one(start, difference, tmp_path):
    done = ending(start(tmp_path, "--devices=2", model="perceiver"))
    assert done.status == 0, done.said
    assert "on 2 x CPU" in done.said
    assert difference(tmp_path) < ROUNDING


@pytest.mark.slow
def test_two_workers_match_one_even_after_one_was_killed(isolated, start, difference, tmp_path):
    def cluster(*firsts):
        workers = [
            start(tmp_path / str(index), "--save-every=2", "--json", inside=isolated, first=first, worker=index)
            for index, first in enumerate(firsts)
        ]
        return list(map(ending, workers))

    chief, _ = cluster(IMPATIENT, IMPATIENT + KILLED_IN_STEP_6)
    assert (chief.status, Run(tmp_path / "0").load_latest()[1].step) == (1, 4), chief.said
    assert "Another worker has stopped" in chief.said.splitlines()[-1]

    for done in cluster("", ""):
        assert done.status == 0, done.said
        assert json.loads(done.printed)["first_step"] == 4
    assert difference(tmp_path / "0") < ROUNDING
    assert not (tmp_path / "1").exists()


@pytest.mark.slow
def test_a_chief_does_not_wait_for_ever_for_a_worker_that_never_comes(isolated, start, tmp_path):
    first = "from captionzoo.trainers import strategy_cluster; strategy_cluster.JOINING_SECONDS = 1"
    done = ending(start(tmp_path, inside=isolated, first=first, worker=0))
    assert (done.status, "gives up unless" in done.said) == (1, True), done.said


@pytest.mark.parametrize(
    "config",
    [
        "{not json",
        '{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}}',
        '{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_wrong_cluster_is_explained_before_anything_listens(config, monkeypatch):
    monkeypatch.delattr("captionzoo.trainers.strategy_cluster.joined")
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(UsageError, match="TF_CONFIG must"), open_cluster(None):
        pass
