import os
import subprocess
import sys

import pytest

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.runtime.devices import tune_xla
from captionzoo.training import train

tune_xla()  # or the flags in force would depend on which test a worker happens to run first


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTIONZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A source: captions.csv beside small drawn pictures."""
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 160, "validation": 16, "test": 16})
    return folder


@pytest.fixture(scope="session")
def prepared_scenes(scenes, tmp_path_factory):
    return prepare(scenes, tmp_path_factory.mktemp("prepared") / "scenes", picture_size=48, workers=0)


@pytest.fixture(scope="session")
def scenes_run(prepared_scenes, tmp_path_factory):
    """A tiny Perceiver that has learned something. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("runs") / "perceiver"
    train("perceiver", prepared_scenes.folder, folder, preset="tiny", steps=300, settings={"patience": 0})
    return folder


@pytest.fixture(scope="session")
def command():
    """Runs the command line in a new process."""

    def run(*words, **environment):
        line = [sys.executable, "-m", "captionzoo", *map(str, words)]
        return subprocess.run(line, capture_output=True, encoding="utf-8", env=os.environ | environment, timeout=300)

    return run
