"""These servers listen on every interface, so they start only in a network namespace that has just loopback."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from captionzoo.checkpoints.run_folder import Run
from captionzoo.training import train

# 160 rows in batches of 51: neither a batch nor the last one, of 7, halves evenly. RectifiedAdam begins as plain
# momentum, which, unlike Adam, shows a gradient's scale. Replicas draw their own dropout masks, so that is off.
SETTINGS = {
    "xla": "off",
    "precision": "float32",
    "batch_size": 51,
    "optimizer": "radam",
    "clip_norm": 0.5,
    "dropout": 0,
}
STEPS = 12

# The command line, without the sample captions, whose compiling would take longer than all the rest.
PROGRAM = """
import sys
from captionzoo.cli import common, main
common.import_tensorflow_quietly()
from captionzoo.captions import task
task._sampler = lambda *_: list
{}
sys.exit(main.main())
"""


@pytest.fixture
def isolated():
    """The words that put a command into a new namespace, the same one each time."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("a network namespace needs unshare, nsenter and ip")
    line = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && ip -brief link show up && exec cat",
    ]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if not holder.stdout.readline().startswith("lo "):
            pytest.skip("this system lets us make no network namespace")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


@pytest.fixture(scope="session")
def data(prepared_scenes, tmp_path_factory):
    sentences = tmp_path_factory.mktemp("sentences") / "sentences.csv"
    rows = (f"so {'very ' * (n % 5)}{('glad', 'livid')[n % 2]} {n},{('joy', 'anger')[n % 2]}\n" for n in range(200))
    sentences.write_text("text,label\n" + "".join(rows))
    return {"perceiver": prepared_scenes.folder, "text-cnn": sentences}


@pytest.fixture
def start(data):
    """Starts `train` in a new process, after any Python given as `first`."""
    with ExitStack() as started:

        def launch(out, *options, model="text-cnn", inside=(), first="", worker=None):
            words = ["train", model, "--data", data[model], "--out", out, "--preset", "tiny"]
            words += [f"--set={name}={value}" for name, value in SETTINGS.items()] + [f"--steps={STEPS}", *options]
            environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
            if worker is not None:
                assert inside
                cluster = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}
                environment["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": worker}})
            line = [*inside, sys.executable, "-c", PROGRAM.format(first), *map(str, words)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = started.enter_context(subprocess.Popen(line, env=environment, **pipes))
            started.callback(process.kill)
            return process

        yield launch


@pytest.fixture(scope="session")
def difference(data, tmp_path_factory):
    """The largest difference between a run's weights and those of one process on one device."""

    def of(folder):
        model, alone = Run(folder).description.model, tmp_path_factory.mktemp("alone")
        options = {"steps": STEPS, "settings": SETTINGS, "adjust": lambda job: replace(job, sampler=None)}
        train(model, data[model], alone, preset="tiny", **options)
        (state, progress), (expected, expected_progress) = Run(folder).load_latest(), Run(alone).load_latest()
        assert (progress.step, progress.examples) == (STEPS, expected_progress.examples)
        largest = max(np.abs(state[name] - expected[name]).max(initial=0) for name in expected)
        print(f"{model}: {largest:.0e}")
        return largest

    return of
