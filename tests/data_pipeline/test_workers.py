import itertools
import operator
import os
import subprocess
import sys
import time
from contextlib import closing

import filelock
import pytest

from captionzoo.data_pipeline.workers import LOOK_AHEAD_PER_WORKER, ordered_map
from captionzoo.errors import UserError


def test_results_keep_their_order_and_little_is_read_ahead():
    def early_items_are_slow(number):
        time.sleep(0.1 if number == 0 else 0)
        return number

    endless = itertools.count()
    with closing(ordered_map(early_items_are_slow, endless, 2)) as results:
        assert list(itertools.islice(results, 10)) == list(range(10))
    assert next(endless) <= 10 + 2 * LOOK_AHEAD_PER_WORKER


def test_an_error_in_a_worker_reaches_the_caller():
    with pytest.raises(TypeError):
        list(ordered_map(operator.neg, [1, "a"], 1))


def test_a_dead_worker_gives_one_clear_error():
    with pytest.raises(UserError, match="--workers"):
        list(ordered_map(os._exit, [1], 1))


def test_workers_skip_an_unguarded_script_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(
        "import itertools, sys, time\n"
        "from captionzoo.data_pipeline.workers import ordered_map\n"
        "print('script', flush=True)\n"
        "def hold_lock(_):\n"
        "    import captionzoo.data_pipeline.preparing.stages, filelock\n"
        "    sys.held = filelock.FileLock('worker.lock')\n"
        "    sys.held.acquire()\n"
        "    return 'tensorflow' in sys.modules\n"
        "for loaded in ordered_map(hold_lock, [0], 1):\n"
        "    print(loaded, flush=True)\n"
        "    time.sleep(60)\n"
    )
    lock = filelock.FileLock(tmp_path / "worker.lock")
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert [parent.stdout.readline(), parent.stdout.readline()] == ["script\n", "False\n"]
            with pytest.raises(filelock.Timeout):
                lock.acquire(timeout=0)
        finally:
            parent.kill()
    with lock.acquire(timeout=20):
        pass
