import io
import json
import re
import shutil
from contextlib import redirect_stdout

import pytest
from PIL import Image

from captionzoo.captions.comparison import compare
from captionzoo.cli.main import main
from captionzoo.data_pipeline.preparing.cached import path_key
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.errors import UserError
from captionzoo.evaluation.comparison_page import Axis, check_destination
from captionzoo.evaluation.scoring import score


def output_of(*words):
    with redirect_stdout(io.StringIO()) as stdout:
        assert main(list(map(str, words))) == 0
    return stdout.getvalue()


def changed_copy(run, folder, change):
    shutil.copytree(run, folder)
    description = json.loads((folder / "run.json").read_bytes())
    change(description)
    (folder / "run.json").write_text(json.dumps(description))
    return folder


@pytest.fixture(scope="module")
def compared(scenes_run, tmp_path_factory):
    """The run against a copy that writes markup for "a" and has lost its data."""

    def change(description):
        tokens = description["preprocessing"]["vocabulary"]["tokens"]
        tokens[tokens.index("a")] = "<script>"
        description["data_fingerprint"] = ""

    folder = tmp_path_factory.mktemp("compared")
    rival = changed_copy(scenes_run, folder / "R&D", change)
    (rival / "trained_on.npz").unlink()
    for name in ("latest", "previous"):
        (rival / f"{name}.safetensors").unlink(missing_ok=True)
    lines = output_of("compare", rival, scenes_run, "--out", folder / "report.html", "--json").splitlines()
    return folder / "report.html", *map(json.loads, lines)


def test_each_run_gets_its_figures(compared):
    _, rival, own = compared
    assert own["intervals"]["cider"][0] < own["cider"] < own["intervals"]["cider"][1]
    assert (own["steps"], own["pictures"], own["overlap_checked"]) == (300, 16, True)
    assert (rival["steps"], rival["overlap_checked"]) == (None, False)
    assert own["cider"] > rival["cider"]


def test_the_page_stands_alone_and_keeps_text_as_text(compared):
    path, _, own = compared
    page = path.read_text(encoding="utf-8")
    assert f"<b>perceiver</b> has the highest CIDEr, {own['cider']:.1f}" in page
    assert "R&amp;D has no full record" in page
    assert "&lt;script&gt;" in page and "<script" not in page
    assert page.count("<svg") == 2
    assert set(re.findall(r'(?:src=|href=|url\()"(.{11})', page)) == {"data:image/"}


def test_only_an_earlier_page_is_replaced(compared, scenes_run, tmp_path):
    check_destination(compared[0])
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match="not an earlier comparison"):
        compare([scenes_run], tmp_path / "index.html")


def test_scoring_the_captions_of_the_test_pictures_equals_evaluating(
    compared, scenes, prepared_scenes, scenes_run, tmp_path
):
    paths = [picture.path for picture in prepared_scenes.pictures(prepared_scenes.split("test").pictures)]
    (tmp_path / "captions.txt").write_text(output_of("caption", *paths, "--run", scenes_run), encoding="utf-8")
    for references in (scenes, prepared_scenes.folder):
        scored = score(tmp_path / "captions.txt", references)
        assert scored == {name: compared[2].get(name, 0) for name in scored}


def test_a_run_that_trained_on_copies_of_the_pictures_is_refused(prepared_scenes, scenes_run, tmp_path):
    for picture in prepared_scenes.pictures(prepared_scenes.split("train").pictures[:3]):
        Image.open(picture.path).save(tmp_path / f"{picture.digest}.bmp")
        (tmp_path / f"{picture.digest}.txt").write_text("A copy.")
    copies = prepare(tmp_path, tmp_path / "prepared", splits="all-test", workers=0)
    with pytest.raises(UserError, match="trained on 3 of the 3 pictures"):
        compare([scenes_run], tmp_path / "report.html", copies.folder)
    with pytest.raises(UserError, match="trained on 160 of the 160 pictures"):
        compare([scenes_run], tmp_path / "report.html", split="train")


def test_no_path_in_someone_elses_run_is_followed(scenes, scenes_run, tmp_path):
    table = tmp_path / "theirs" / "captions.csv"
    table.parent.mkdir()
    shutil.copy(scenes / "captions.csv", table)
    paths = {"data": str(scenes), "source": path_key(table), "reading": {"images": str(scenes)}}
    theirs = changed_copy(scenes_run, tmp_path / "run", lambda stored: stored["preprocessing"].update(paths))
    with pytest.raises(UserError, match="as --data"):
        compare([theirs], tmp_path / "report.html")
    with pytest.raises(UserError, match="no usable pair"):
        compare([theirs], tmp_path / "report.html", table)


@pytest.mark.parametrize(
    ("values", "ticks"), [([0, 83], range(0, 101, 20)), ([2.7, 4.1], [2.5, 3, 3.5, 4, 4.5]), ([0], [0, 0.2])]
)
def test_an_axis_spans_its_values_in_round_steps(values, ticks):
    assert Axis(values).ticks == pytest.approx(list(ticks))
