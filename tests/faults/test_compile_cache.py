import json
import os
import resource
import subprocess
import sys

import tensorflow as tf

from captionzoo.runtime import compiling
from captionzoo.runtime.compiling import ProgramCache

PROGRAM = """
import json, os, sys
import numpy as np, tensorflow as tf
from captionzoo.runtime.compiling import compiled, use_compile_cache
from captionzoo.runtime.devices import tune_xla

programs = use_compile_cache()
tune_xla()
for _ in range(int(sys.argv[1])):
    tf.constant(1) + 1
large = tf.constant(np.random.default_rng(0).random((2000, 2000), "float32"))

def power(rows):
    return tf.while_loop(lambda turn, _: turn < 3, lambda turn, rows: (turn + 1, tf.sin(rows @ large)), (0, rows))[1]

program = compiled(power)
results = {rows: program(tf.ones((rows, 2000))).numpy().tobytes().hex() for rows in map(int, sys.argv[2:])}
print(json.dumps([results, [name for name in os.environ if "XLA_FLAGS" in name]], sort_keys=True))
"""


def test_a_later_process_reuses_whole_programs_and_compiles_a_damaged_one_again(tmp_path):
    def run(*words):
        environment = {name: value for name, value in os.environ.items() if "XLA_FLAGS" not in name}
        environment["CAPTIONZOO_CACHE"] = str(tmp_path / "a cache")
        line = [sys.executable, "-c", PROGRAM, *words]
        printed = subprocess.run(line, env=environment, stdout=subprocess.PIPE, check=True, timeout=120).stdout
        return json.loads(printed), {path: path.stat() for path in (tmp_path / "a cache" / "compiled").iterdir()}

    first, entries = run("0", "1", "2", "3")
    assert first[1] == []
    whole, cut, altered = entries
    assert max(entry.st_size for entry in entries.values()) < 1_000_000  # the constant has 16 MB
    cut.write_bytes(cut.read_bytes()[:1000])
    altered.write_bytes(altered.read_bytes()[:-500] + bytes(500))

    second, later = run("7", "3", "2", "1")
    assert (second, len(later)) == (first, 3)
    assert later[whole].st_mtime_ns == entries[whole].st_mtime_ns
    assert min(entry.st_size for entry in later.values()) > 1000


def test_the_cache_stays_off_with_the_flags_that_would_crash_it(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_use_onednn")
    assert compiling.use_compile_cache.__wrapped__() is None


def test_the_cache_is_bounded_and_takes_nothing_from_a_running_process(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "MAX_CACHE_BYTES", 25)
    key, other_key, killed = "a" * 16, "b" * 16, "c" * 32
    (tmp_path / killed).mkdir()
    (tmp_path / f"{killed}.lock").touch()
    (tmp_path / "mine.pb").write_bytes(bytes(100))
    running = ProgramCache(tmp_path, key)
    for age, name in enumerate("abc"):
        (running.own / f"{name}.pb").write_bytes(bytes(10))
        os.utime(running.own / f"{name}.pb", (0, 100 - age))
    running.share_new_entries()

    later, elsewhere = ProgramCache(tmp_path, key), ProgramCache(tmp_path, other_key)
    held = ["".join(sorted(path.stem for path in each.own.iterdir())) for each in (running, later, elsewhere)]
    assert held == ["abc", "ab", ""]
    for each in (running, later, elsewhere):
        each.close()
    assert sorted(path.name.split(".")[-2] for path in tmp_path.iterdir()) == ["a", "b", "mine"]


def test_a_program_takes_no_fresh_pages_once_it_has_run():
    program = compiling.compiled(lambda rows: tf.reverse(tf.tile(rows, (64, 1)) + 1, [0]) @ rows[:64, :8])
    rows, faults = tf.ones((4096, 64)), []  # the tiles fill 16,384 pages
    for _ in range(6):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        program(rows).numpy()
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert min(faults) < 2000
