"""What all commands have in common, and how `caption` saves a folder's captions."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from captionzoo.captions.outputs import write_table
from captionzoo.cli import caption
from captionzoo.cli.main import main
from captionzoo.data_pipeline.readers.records import ReadOptions
from captionzoo.data_pipeline.readers.sidecars import read_sidecars
from captionzoo.errors import UsageError
from captionzoo.evaluation.scoring import score
from captionzoo.inference.captioner import Captioner


@pytest.fixture(scope="module")
def captioner(scenes_run):
    return Captioner.load(scenes_run)


@pytest.fixture
def photos(tmp_path, scenes, captioner, monkeypatch):
    monkeypatch.setattr(Captioner, "load", lambda run: captioner)  # compiled once for all of these tests
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number, name in enumerate(["cat.jpg", "cat.png", "été, 2.png"]):
        shutil.copy(scenes / f"test-000{number}.png", Path("photos", name))
    return sorted(Path("photos").iterdir())


@pytest.mark.parametrize("table", ["captions.csv", "photos/captions.jsonl"])
def test_a_table_reads_back_and_is_not_overwritten_unasked(table, photos, captioner, capsys):
    assert main(["caption", "photos", "--out", table]) == 0
    references = [{"image": path.name, "caption": captioner.caption(path)} for path in photos]
    Path("references.json").write_text(json.dumps(references))
    assert score(table, "references.json")["bleu1"] == pytest.approx(100)

    Path(table).write_text("mine")
    assert main(["caption", "photos", "--out", table]) == 1
    assert Path(table).read_text() == "mine" and "--overwrite" in capsys.readouterr().err
    assert main(["caption", "photos", "--out", table, "--overwrite"]) == 0
    assert "cat.png" in Path(table).read_text("utf-8")


def test_ctrl_c_keeps_the_rows_so_far_but_never_in_place_of_an_old_table(photos, monkeypatch):
    def interrupted(*arguments, real=caption._caption_readable):
        yield next(real(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(caption, "_caption_readable", interrupted)
    Path("old.jsonl").write_text("mine")
    for table in ("old.jsonl", "new.jsonl"):
        assert main(["caption", "photos", "--out", table, "--overwrite"]) == 130
    assert Path("old.jsonl").read_text() == "mine"
    assert json.loads(Path("new.jsonl").read_text())["image"] == "photos/cat.jpg"


def test_no_cell_opens_as_a_formula(tmp_path):
    write_table(tmp_path / "table.csv", [{"image": str(tmp_path / "=1+1.jpg"), "caption": "@friend =2+2"}])
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as table:
        assert list(csv.reader(table))[1] == ["./=1+1.jpg", "'@friend =2+2"]


def test_sidecars_leave_the_users_texts_and_tell_namesakes_apart(photos, captioner):
    def stored():
        return [record.caption for record in read_sidecars(Path("photos"), ReadOptions())]

    expected = captioner.captions(photos)
    assert expected[0] != expected[1]
    Path("photos/été, 2.txt").write_text("Mine.")
    assert main(["caption", "photos", "--sidecars"]) == 0
    assert stored() == [*expected[:2], "Mine."]
    assert main(["caption", "photos", "--sidecars"]) == 0
    assert main(["caption", "photos", "missing.jpg", "--sidecars", "--overwrite"]) == 1
    assert stored() == expected


def test_wrong_decoding_options_are_refused_before_a_model_loads(scenes, monkeypatch):
    monkeypatch.setattr(Captioner, "load", None)
    assert main(["caption", str(scenes), "--beams", "257"]) == 2


def test_one_picture_is_not_taken_for_a_list_of_them(photos, captioner):
    for picture in (str(photos[0]), captioner.load_picture(photos[0])):
        with pytest.raises(UsageError, match="in a list"):
            captioner.captions(picture)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("caption a.jpg --sidecrs", 'Did you mean "--sidecars"?'),
        ("meme hello --out a.png --emotion angry", 'Did you mean "anger"?'),
        ("caption", "See `captionzoo caption --help`."),
    ],
)
def test_a_mistyped_line_gets_one_line_of_advice(line, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    [message] = capsys.readouterr().err.splitlines()
    assert message.endswith(advice)


def test_importing_the_package_is_quiet_and_loads_no_library():
    script = "import sys, captionzoo; assert not {'numpy', 'keras', 'PIL'} & set(sys.modules); captionzoo.UserError"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_of_memes_resumes_when_asked(tmp_path):
    (tmp_path / "ideas.txt").write_text("one more episode\nthe bus is late\n")
    (tmp_path / "0001.png").write_text("done")
    line = ["meme", "--sentences", f"{tmp_path}/ideas.txt", "--out", str(tmp_path), "--exact", "--emotion", "joy"]
    assert main(line) == 1
    assert main([*line, "--resume"]) == 0
    assert (tmp_path / "0001.png").read_text() == "done" and (tmp_path / "0002.png").exists()
