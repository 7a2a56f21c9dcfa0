import runpy
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def faults():
    """The fault run of benchmarks/faults.py."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "faults.py")))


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
