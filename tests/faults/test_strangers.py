"""Runs and templates that someone else made."""

import json
import runpy
import shutil
from functools import reduce
from pathlib import Path

import pytest

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UserError
from captionzoo.memes.template_folders import BUNDLED, find_template, load_templates


def edit(run, place, value):
    """`...` deletes."""
    stored, (*parents, key) = json.loads((run / "run.json").read_text()), place.split(".")
    parent = reduce(dict.get, parents, stored)
    parent.pop(key) if value is ... else parent.update({key: value})
    (run / "run.json").write_text(json.dumps(stored))


def test_a_run_on_a_local_backbone_needs_nothing_outside_its_folder(quickly, tmp_path, scenes):
    write_model = runpy.run_path(str(Path(__file__).parents[1] / "pretrained" / "conftest.py"))["write_model"]
    backbone = write_model(tmp_path / "backbone", "timm_resnet")
    options = {"model": "vit-features", "data": scenes, "settings": {"backbone": backbone, "grid": 2}}
    for left_by_a_kill in (".captionzoo.lock", "pretrained/backbone/half"):
        (tmp_path / "run" / left_by_a_kill).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / left_by_a_kill).touch()
    quickly(tmp_path / "run", steps=1, **options)
    shutil.rmtree(backbone)
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert not (moved / "pretrained/backbone/half").exists()
    assert quickly(moved, steps=1, **options).first_step == 1
    Run(moved).pack(tmp_path / "packed")
    shutil.rmtree(moved)

    captioner = captionzoo.Captioner.load(tmp_path / "packed")
    assert captioner.model_inputs([captioner.load_picture(scenes / "test-0000.png")]).any()
    weights = tmp_path / "packed/pretrained/backbone/model.safetensors"
    weights.symlink_to(weights.rename(tmp_path / "elsewhere"))
    with pytest.raises(UserError, match="is a link that leaves"):
        captionzoo.Captioner.load(tmp_path / "packed")


@pytest.mark.parametrize(
    "name",
    ["{outside}", "../outside", "./pretrained/../../outside", "~/outside", "weights.h5", r"C:\outside", "a/../b"],
)
def test_a_path_in_the_description_is_not_followed(run, tmp_path, name):
    edit(run, "preprocessing.encoder", {"name": name.format(outside=tmp_path), "revision": "0"})
    with pytest.raises(UserError, match="outside its folder"):
        captionzoo.EmotionClassifier.load(run)


def test_resuming_reads_no_file_that_only_the_description_names(quickly, run, sentences):
    edit(run, "options.vectors", str(sentences))
    with pytest.raises(UserError, match="vectors was"):
        quickly(run)


@pytest.mark.parametrize("name", ["run.json", "best.safetensors", "latest.safetensors", "logs"])
def test_a_link_out_of_a_run_is_not_followed(quickly, run, tmp_path, name):
    (run / name).symlink_to((run / name).rename(tmp_path / name))
    with pytest.raises(UserError, match=f"{name} is a link that leaves"):
        quickly(run)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("config.vocabulary_size", 10**12, "and its list has"),
        ("version", "1", "not a whole number"),
        ("config.filters", 16_000, "which is larger"),
        ("config.filters", 4, "another shape"),
        ("config.width", 10**9, "the limit is 16,384"),
        ("config.max_tokens", float("nan"), "the limit is 4,096"),
        ("config.width", "wide", "config.width: Expected int, got str"),
        ("config.colour", 1, "no setting 'colour'"),
        ("config", [], "config: Expected object, got array"),
        ("model", "os:system", "Unknown model"),
        ("preprocessing.labels", ..., "lacks 'labels'"),
        ("preprocessing.vocabulary.kind", ..., "vocabulary: Object missing required field kind"),
        ("preprocessing.encoder", {"name": "owner/model", "revision": None}, "encoder.revision: Expected str"),
        ("preprocessing.encoder", {"name": "owner/model", "revision": "../../x"}, "not pinned"),
    ],
)
def test_an_impossible_description_gets_a_message(run, place, value, message):
    edit(run, place, value)
    with pytest.raises(UserError, match=message):
        captionzoo.EmotionClassifier.load(run).classify("so glad")


def leaves(stored, place=""):
    for key, value in stored.items():
        yield place + key, value
        if isinstance(value, dict):
            yield from leaves(value, f"{place}{key}.")


def test_no_wrong_or_cut_value_ends_in_a_traceback(run, quickly):
    original = (run / "run.json").read_text()
    for place, value in leaves(json.loads(original)):
        for wrong in (
            () if place.startswith("asked.") else (None, [value], str(value) if isinstance(value, int | float) else 7)
        ):
            edit(run, place, wrong)
            with pytest.raises(UserError):
                quickly(run)
                pytest.fail(f"{place} may be {wrong!r}")
            (run / "run.json").write_text(original)
    for place in ("preprocessing.labels", "preprocessing.vocabulary.tokens", "preprocessing.seen"):
        edit(run, place, dict(leaves(json.loads(original)))[place][:-1])
        with pytest.raises(UserError, match="is damaged"):
            Run.find(run)
        (run / "run.json").write_text(original)


def test_a_template_that_links_out_of_its_collection_is_refused(tmp_path):
    (tmp_path / "linked").symlink_to(BUNDLED / "cool")
    for load in (lambda: load_templates(tmp_path), lambda: find_template("linked", tmp_path)):
        with pytest.raises(UserError, match="is a link that leaves"):
            load()


def test_a_templates_config_runs_no_code(tmp_path):
    shutil.copy(BUNDLED / "cool" / "default.jpg", tmp_path)
    (tmp_path / "config.yml").write_text("name: !!python/object/apply:os.getcwd []")
    with pytest.raises(UserError, match="could not determine a constructor"):
        load_templates(tmp_path)
