import os
import subprocess
import sys
from dataclasses import replace

import pytest

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.shapes import write_scenes
from captionzoo.runtime.precision import set_precision
from captionzoo.runtime.tuning import tune_process
from captionzoo.training import train

tune_process()  # or the flags in force would depend on which test a worker happens to run first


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


@pytest.fixture(scope="session")
def sentences(tmp_path_factory):
    path = tmp_path_factory.mktemp("sentences") / "sentences.csv"
    words = {"joy": "glad", "anger": "livid"}
    rows = [f"so {word} about bus {number},{label}\n" for number in range(40) for label, word in words.items()]
    path.write_text("text,label\n" + "".join(rows))
    return path


@pytest.fixture(scope="session")
def quickly(sentences):
    """Trains the model that starts soonest, for six steps unless told otherwise."""

    def run(out, model="text-cnn", data=sentences, settings=(), **options):
        settings = {"xla": "off", "precision": "float32", **dict(settings)}
        options = {"steps": 6, "save_every": 2, "adjust": lambda job: replace(job, sampler=None)} | options
        return train(model, data, out, preset="tiny", settings=settings, **options)

    return run


@pytest.fixture
def exact():
    """Models loaded in the test answer in float32."""
    set_precision("float32")
    yield
    set_precision("int8")
