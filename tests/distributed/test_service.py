import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np, pytest, tensorflow as tf
from captionzoo.data_pipeline.batching import service
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan
from captionzoo.data_pipeline.batching.shares import Share
from captionzoo.errors import UserError

FIRST, SECOND = "127.0.0.1:5050", "127.0.0.1:5051"
plan = BatchPlan(np.ones(1003, int), 10, 1, seed=0)

class Rows:
    def batch(self, index):
        return {"rows": plan.at(index)[0]}

def epoch(feed):
    return [np.asarray(next(feed)["rows"]).tolist() for _ in range(plan.batches_per_epoch)]

def planned(number):
    return [plan.at(number * plan.batches_per_epoch + index)[0].tolist() for index in range(plan.batches_per_epoch)]

with service.serving(Rows(), "job", FIRST, FIRST):
    with service.serving(Rows(), "job", SECOND, FIRST):
        feed = service.ServiceFeed(Share(Rows(), 1), 0, "job", FIRST)
        first = epoch(feed)
        assert sorted(row for rows in first for row in rows if row != NO_ROW) == list(range(1003))
        assert (first, feed.made_here) == (planned(0), 0)
    assert [epoch(feed), epoch(feed)] == [planned(1), planned(2)], "after a worker has gone"
    feed.close()

    with pytest.raises(UserError, match="other data or settings"):
        next(service.ServiceFeed(Share(Rows(), 1), 0, "another job", FIRST))

service.SILENCE_SECONDS = 0.5
with pytest.raises(UserError, match="has sent nothing"):
    next(service.ServiceFeed(Share(Rows(), 1), 0, "job", FIRST))
"""


@pytest.mark.slow
def test_an_epoch_holds_each_example_once_whatever_becomes_of_a_worker(isolated):
    done = subprocess.run([*isolated, sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_run_is_the_same_with_its_batches_from_another_process(isolated, start, difference, tmp_path):
    service = "--input-service=127.0.0.1:5050"
    server = start(tmp_path, service, "--serve-input=127.0.0.1:5050", inside=isolated)
    trainer = start(tmp_path, service, inside=isolated)
    said = trainer.communicate(timeout=120)[1]
    assert trainer.returncode == 0, said
    assert difference(tmp_path) == 0
    server.terminate()
    assert server.wait(30) == 130
