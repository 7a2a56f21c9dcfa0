"""No picture that a run trained on is scored, and a run from earlier readers still goes on."""

import json
import shutil

import pytest
from PIL import Image

import captionzoo
from captionzoo.captions.comparison import _square
from captionzoo.checkpoints.run_folder import Run
from captionzoo.checkpoints.trained_on import RECORD, overlap
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.preparing.cached import open_data
from captionzoo.errors import UserError


def saved_again(data, folder, counts):
    """So many pictures of each split, as smaller JPEGs under new names, all held out."""
    folder.mkdir()
    for name, count in counts.items():
        split = data.split(name)
        for picture, captions in zip(data.pictures(split.pictures[:count]), split.references(), strict=False):
            Image.open(picture.path).resize((80, 80)).save(folder / f"{picture.digest}.jpg", quality=85)
            (folder / f"{picture.digest}.txt").write_text(captions[0])
    return captionzoo.prepare(folder, folder / "prepared", splits="all-test", picture_size=48, workers=0)


@pytest.fixture(scope="module")
def mixed(prepared_scenes, tmp_path_factory):
    return saved_again(prepared_scenes, tmp_path_factory.mktemp("mixed") / "photos", {"train": 5, "test": 16})


def test_copies_of_training_pictures_change_no_figure(scenes_run, prepared_scenes, mixed, tmp_path):
    clean = saved_again(prepared_scenes, tmp_path / "photos", {"test": 16})
    expected = captionzoo.evaluate(scenes_run, clean.folder)
    assert (expected["pictures"], expected["left_out"], expected["overlap_checked"]) == (16, 0, True)
    assert captionzoo.evaluate(scenes_run, mixed.folder) == pytest.approx(expected | {"left_out": 5})
    [compared] = captionzoo.compare([scenes_run], tmp_path / "page.html", mixed.folder)
    assert (compared["left_out"], compared["cider"]) == (5, expected["cider"])
    assert "5 more are left out" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.slow
def test_a_run_remembers_what_its_parent_trained_on(scenes_run, prepared_scenes, mixed, tmp_path):
    pictures = prepared_scenes.pictures(prepared_scenes.split("test").pictures[:3])
    pairs = [(Image.open(picture.path), "A shape.") for picture in pictures]
    captionzoo.train("perceiver", pairs, tmp_path / "child", preset="tiny", steps=1, start_from=scenes_run)
    mask, checked = overlap(Run(tmp_path / "child"), mixed, "test")
    assert (mask.sum(), checked) == (5 + 3, True)


def test_without_a_record_the_overlap_is_known_only_on_the_runs_own_data(scenes_run, prepared_scenes, mixed, tmp_path):
    run = Run(shutil.copytree(scenes_run, tmp_path / "run"))
    (run.folder / RECORD).write_bytes(b"cut")
    with pytest.raises(UserError, match=rf"{RECORD} is damaged"):
        overlap(run, mixed, "test")
    (run.folder / RECORD).unlink()
    assert [overlap(run, data, "test").checked for data in (prepared_scenes, mixed)] == [True, False]


def test_a_page_shows_no_picture_but_the_prepared_ones(prepared_scenes, tmp_path):
    """Someone else's prepared folder may name any file of the user's as an original."""
    data = saved_again(prepared_scenes, tmp_path / "photos", {"test": 1})
    assert _square(data, 0, 64).shape == (64, 64, 3)
    Image.new("RGB", (64, 64), "black").save(data.pictures([0])[0].path)
    assert (_square(PreparedData(data.folder), 0, 64) == data.pixels([0])[0]).all()


@pytest.fixture
def earlier_run(scenes, tmp_path):
    """Trains on a source with lists in its cells, and makes the run look as release 0.1.0 stored it."""

    def begin(fingerprint):
        source = shutil.copytree(scenes, tmp_path / "source")
        rows = "".join(f"train-{at:04}.png,\"['A red one.', 'Shape {at}.']\"\n" for at in range(9))
        (source / "captions.csv").write_text(f"image,captions\n{rows}")
        run = tmp_path / "run"
        captionzoo.train("perceiver", source, run, preset="tiny", steps=1)
        stored = json.loads((run / "run.json").read_bytes())
        del stored["preprocessing"]["readers"]
        stored["data_fingerprint"] = fingerprint(source, stored["preprocessing"]["loaded_size"])
        (run / "run.json").write_text(json.dumps(stored))
        (run / RECORD).unlink()
        return source, run

    return begin


@pytest.mark.slow
def test_an_earlier_run_goes_on_with_its_data_as_it_was_read_then(earlier_run, tmp_path):
    source, run = earlier_run(lambda source, size: open_data(source, {"captions": "whole"}, size).fingerprint)
    moved = shutil.move(source, tmp_path / "moved")
    assert captionzoo.train("perceiver", moved, run, preset="tiny", steps=2).first_step == 1


@pytest.mark.slow
def test_an_earlier_run_goes_on_with_an_untouched_source_only(earlier_run):
    source, run = earlier_run(lambda source, size: "of rules that no option gives")
    assert captionzoo.train("perceiver", source, run, preset="tiny", steps=2).first_step == 1
    shutil.copy(source / "test-0000.png", source / "train-0000.png")
    with pytest.raises(UserError, match="trained on other data"):
        captionzoo.train("perceiver", source, run, preset="tiny", steps=3)
