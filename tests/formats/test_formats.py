"""What earlier releases stored still opens, and means the same. make.py wrote the archives."""

import json
import shutil
from pathlib import Path

import pytest

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.errors import UserError
from captionzoo.exports.folders import check_destination
from captionzoo.memes.template_folders import load_templates
from captionzoo.posts.profile import load_profile


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda archive: archive.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def answers(stored):
    return json.loads((stored / "answers.json").read_text())


def test_a_classifier_gives_its_old_scores_and_its_training_goes_on(stored, answers):
    [emotion] = captionzoo.EmotionClassifier.load(stored / "emotion").classify("so glad")
    assert emotion.scores == pytest.approx(answers["scores"], abs=1e-5)
    settings = Run(stored / "emotion").description.asked
    result = captionzoo.train(
        "text-cnn", stored / "sentences.csv", stored / "emotion", preset="tiny", steps=61, settings=settings
    )
    assert (result.first_step, result.step) == (60, 61)


def test_the_captioners_load(stored, answers):
    assert captionzoo.Captioner.load(stored / "caption").caption(stored / "template/default.png") == answers["caption"]
    assert "y u no" in captionzoo.MemeCaptioner.load(stored / "meme").lexicon.tokens


def test_an_export_may_be_replaced(stored):
    check_destination(stored / "export")


def test_prepared_data_reads(stored, answers):
    data = PreparedData(stored / "prepared")
    split = data.split("train")
    assert data.pixels(split.pictures).sum() == answers["pixel_sum"]
    assert data.vocabulary.decode(split.tokens[: split.token_offsets[1]]) == split.references()[0][0]


def test_a_template_and_a_profile_read(stored):
    [template] = load_templates(stored / "template")
    assert (template.emotions, template.boxes[0].anchor_y) == ({"joy"}, 0.5)
    profile = load_profile(stored / "brand.toml")
    assert (profile.voice, profile.hashtags, profile.find_platform("x").limit) == ("sincerity", ("#Tarts",), 200)


@pytest.mark.parametrize(
    ("file", "load"),
    [
        ("emotion/run.json", lambda path: Run(path.parent).description),
        ("prepared/prepared.json", lambda path: PreparedData(path.parent)),
        ("brand.toml", load_profile),
    ],
)
def test_a_newer_version_is_refused_by_name(stored, file, load):
    path = stored / file
    path.write_text(path.read_text().replace('"version": 1', '"version": 99').replace("version = 1", "version = 99"))
    with pytest.raises(UserError, match=rf"{path.name} has .*version 99"):
        load(path)
