import runpy
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from captionzoo.training import train

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def faults():
    """The fault run of benchmarks/faults.py."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "faults.py")))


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


@pytest.fixture(scope="session")
def unbroken(quickly, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "out"
    quickly(folder)
    return folder


@pytest.fixture
def run(unbroken, tmp_path):
    """A finished run, to do harm to."""
    return shutil.copytree(unbroken, tmp_path / "out")


@pytest.fixture
def full_disk():
    """No file of this process can grow past so many bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
