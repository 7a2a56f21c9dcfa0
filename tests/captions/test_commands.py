import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import captionzoo
from captionzoo.captions.looks import draw_looks, word_maps
from captionzoo.cli.main import COMMANDS, main
from captionzoo.demo import demo


@pytest.fixture(scope="module")
def captioner(scenes_run):
    return captionzoo.Captioner.load(scenes_run)


def test_a_run_reloads_in_a_new_process_and_one_bad_picture_spoils_no_other(
    command, captioner, scenes, scenes_run, tmp_path
):
    good = [shutil.copy(scenes / f"test-000{number}.png", tmp_path) for number in range(3)]
    (tmp_path / "broken.jpg").write_text("<html>")
    done = command("caption", tmp_path, "--run", scenes_run, "--json")
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"image": path, "caption": captioner.caption(path)} for path in good
    ]
    [message] = done.stderr.splitlines()
    assert "broken.jpg" in message
    assert done.returncode == 1


def test_candidates_are_distinct_sentences_best_first(captioner, scenes):
    [found] = captioner.candidates([(scenes / "test-0000.png").read_bytes()])
    assert len({candidate.text for candidate in found}) == 3
    assert [candidate.score for candidate in found] == sorted((candidate.score for candidate in found), reverse=True)
    assert all(re.fullmatch(r"A [a-z ]+\.", candidate.text) for candidate in found)


def test_evaluate_shows_that_the_model_uses_the_picture(scenes, scenes_run, capsys):
    assert main(["evaluate", str(scenes_run), "--data", str(scenes), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["pictures"] == 16
    assert figures["cider"] > 1.5 * figures["cider_wrong_pictures"]
    assert 0.6 < figures["token_accuracy"] <= 1


def test_words_depend_on_the_part_of_the_picture_that_holds_the_shape(captioner, tmp_path):
    picture = np.full((96, 96, 3), 235, "uint8")
    picture[8:32, 36:60] = (220, 38, 38)
    [[best, *_]] = captioner.candidates([picture])
    effect = np.abs(word_maps(captioner, picture, best)[1]).sum(axis=0)
    assert effect[:2, 2:4].mean() > 2 * effect[4:].mean()
    draw_looks(captioner, picture, best, tmp_path / "looks.png")
    with pytest.raises(captionzoo.UserError, match="exists"):
        draw_looks(captioner, picture, best, tmp_path / "looks.png")


@pytest.mark.slow
def test_demo_writes_a_contact_sheet(tmp_path):
    result = demo(tmp_path, steps=2, scenes={"train": 8, "validation": 2, "test": 3})
    assert result["scenes"] == 3
    assert Image.open(result["sheet"]).width > 400


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("train percever --data {scenes} --out {out}", 2, 'Did you mean "perceiver"'),
        ("train perceiver --data nowhere --out {out}", 1, "no file or folder nowhere"),
        ("train perceiver --data {scenes} --out {out} --set width=30", 2, "multiple of heads"),
        ("train perceiver --data {scenes} --out {out} --set dropout=2", 2, "dropout"),
        ("caption {scenes} --run {scenes}", 1, "is not a run"),
        ("demo --out {scenes}", 1, "not from an earlier demo"),
        ("captoin", 2, 'Did you mean "caption"'),
    ],
)
def test_a_mistake_gets_one_message(words, status, message, scenes, tmp_path, capsys):
    assert main([word.format(scenes=scenes, out=tmp_path / "run") for word in words.split()]) == status
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_help_and_models_do_not_import_tensorflow():
    script = (
        "import contextlib, sys\n"
        "from captionzoo.cli.main import main\n"
        "main(['models'])\n"
        "for name in sys.argv[1:]:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([name, '--help'])\n"
        "assert 'tensorflow' not in sys.modules\n"
    )
    done = subprocess.run([sys.executable, "-c", script, *COMMANDS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "perceiver" in done.stdout
