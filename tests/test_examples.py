"""The examples, each in a new process and away from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
OWN_MODEL = """
import sys
from captionzoo.cli.main import main
data, plugin = sys.argv[1], ["--plugin", "own_model.py"]
training = ["train", "own-model", "--data", data, "--out", "run", "--preset", "tiny", "--set", "hidden=8", *plugin]
for words in (
    [*training, "--steps", "2"],
    [*training, "--steps", "3"],
    ["caption", data + "/test-0000.png", "--run", "run", *plugin],
    ["compare", "run", sys.argv[2], "--data", data, "--out", "page.html", *plugin],
):
    assert main([*words, "--json"]) == 0
assert main(["export", "run", "--out", "saved", *plugin]) == 0
"""


@pytest.fixture
def python(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)

    def run(*words, status=0):
        done = subprocess.run([sys.executable, *map(str, words)], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def test_an_own_model_trains_resumes_captions_compares_and_exports(python, scenes, scenes_run, tmp_path):
    lines = python("-c", OWN_MODEL, scenes, scenes_run).stdout.splitlines()
    _, resumed, captioned, compared, _ = map(json.loads, lines[:5])
    assert (resumed["first_step"], resumed["step"], compared["model"]) == (2, 3, "own-model")
    assert captioned["caption"]
    assert (tmp_path / "saved" / "saved_model.pb").exists()

    said = python("-m", "captionzoo", "caption", scenes / "test-0000.png", "--run", "run", status=2).stderr
    assert '"own-model"' in said and "--plugin" in said


def test_an_installed_plugin_needs_no_option_and_passes_the_contract_tests(python, tmp_path):
    (package := tmp_path / "mine-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[captionzoo.models]\nmine = own_model\nbroken = no_such_module\n")
    (tmp_path / "test_mine.py").write_text(
        "from captionzoo.testing import GeneratorContract\n"
        "class TestMine(GeneratorContract):\n"
        "    model_name = 'own-model'\n"
    )
    assert " passed" in python("-m", "pytest", "-q", "test_mine.py", "-k", "cached or reloads").stdout


def test_the_own_objective_learns_until_its_callback_stops_it(python, scenes):
    assert "Half of the words are right" in python("own_objective.py", scenes, "run").stdout


def test_the_notebook_ends_in_an_export_that_captions(python):
    cells = json.loads((EXAMPLES / "photos_to_export.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    *_, caption, served = python("-c", code).stdout.splitlines()
    assert caption.startswith("A ") and served.startswith("A ")
