import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline import prepared
from captionzoo.data_pipeline.cleaning import Cleaning
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.data_pipeline.prepared import SPLITS, PreparedData, is_prepared
from captionzoo.data_pipeline.preparing import sides, stages
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.readers import read_records
from captionzoo.data_pipeline.vocabulary import UNKNOWN
from captionzoo.errors import UserError


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sizes(data):
    return [len(data.split(name).pictures) for name in SPLITS]


@pytest.fixture
def decoded(monkeypatch):
    """The pictures decoded in this process. Ctrl-C comes when their number reaches `stop_at`."""

    class Decoded(list):
        stop_at = None

    def load(path, size):
        if len(names) == names.stop_at:
            raise KeyboardInterrupt
        names.append(path.name)
        return load_square(path, size)

    names = Decoded()
    monkeypatch.setattr(stages, "load_square", load)
    return names


def test_each_picture_comes_back_with_its_own_pixels_and_captions(album, tmp_path, monkeypatch):
    for module in (prepared, stages):
        monkeypatch.setattr(module, "PICTURES_PER_SHARD", 16)
    monkeypatch.setattr("captionzoo.data_pipeline.preparing.report.PICTURES_PER_SHARD", 16)
    data = pickle.loads(pickle.dumps(prepare(album, tmp_path / "out", picture_size=16, coverage=1)))
    train = data.split("train")
    for index, picture in enumerate(data.pictures(train.pictures)):
        captions = [f"A {kind} of thing {picture.path.stem}." for kind in ("photo", "view")]
        spans = train.token_offsets[train.caption_offsets[index] : train.caption_offsets[index + 1] + 1]
        assert [data.vocabulary.decode(ids) for ids in np.split(train.tokens, spans)[1:-1]] == captions
        assert train.references()[index] == captions
        assert picture.digest == hashlib.sha256((album / picture.name).read_bytes()).hexdigest()
        assert (data.pixels(train.pictures)[index] == load_square(picture.path, 16)).all()


def test_the_split_is_by_picture_and_follows_the_seed(album, tmp_path, lines):
    first, second = (prepare(album, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    assert sizes(first) == [32, 4, 4]
    assert len(set(lines(first, "records", "image", "split"))) == 40
    assert set(first.split("test").pictures) != set(second.split("test").pictures)


def test_held_out_splits_are_capped(album, tmp_path, monkeypatch):
    monkeypatch.setattr(sides, "MAX_HELD_OUT", 3)
    assert sizes(prepare(album, tmp_path / "out")) == [34, 3, 3]


def test_the_vocabulary_knows_only_training_words(album, tmp_path):
    data = prepare(album, tmp_path / "out", coverage=1)
    assert UNKNOWN not in data.split("train").tokens
    assert Counter(data.split("test").tokens)[UNKNOWN] == 8  # each picture's own number


def test_given_splits_hold_and_validation_is_carved_from_train(album, tmp_path, table):
    rows = [(f"{index}.png", "x", "TEST" if index < 10 else "train") for index in range(40)]
    table(album / "captions.csv", rows, ("image", "caption", "split"))
    data = prepare(album, tmp_path / "out")
    assert sizes(data) == [27, 3, 10] and list(data.split("test").pictures) == list(range(10))
    assert sizes(prepare(album, tmp_path / "out", splits="seeded")) == [32, 4, 4]
    assert sizes(prepare(album, tmp_path / "out", splits="all-test")) == [0, 0, 40]


def test_copies_of_a_picture_stay_on_one_side(tmp_path, photo, table, lines):
    rows = []
    for index in range(40):
        photo(index, tmp_path / f"{index}-a.png")
        photo(index, tmp_path / f"{index}-b.png")
        photo(index, tmp_path / f"{index}-c.jpg", size=(200, 150))
        rows += [(name, name) for name in (f"{index}-a.png", f"{index}-b.png", f"{index}-c.jpg")]
    data = prepare(table(tmp_path / "t.csv", rows), tmp_path / "out")
    found = {(name.split("-")[0], split) for name, split in lines(data, "records", "image", "split")}
    assert Counter(split for _, split in found) == {"train": 32, "validation": 4, "test": 4}
    assert data.summary["kept"] == 120


def test_a_held_out_picture_is_dropped_from_the_given_training_split(album, tmp_path, photo, table, lines):
    photo(0, album / "copy.jpg")
    rows = [("copy.jpg", "x", "train"), ("1.png", "x", "train"), ("0.png", "x", "test")]
    data = prepare(table(album / "captions.csv", rows, ("image", "caption", "split")), tmp_path / "out")
    assert lines(data, "dropped", "image", "reason") == [("copy.jpg", "picture_in_other_split")]


@pytest.mark.parametrize("vocabulary", ["words", "subwords"])
def test_the_result_depends_on_neither_workers_nor_location(album, tmp_path, monkeypatch, vocabulary):
    monkeypatch.setattr(stages, "PICTURES_PER_BATCH", 4)
    options = {"vocabulary": vocabulary, "clean": Cleaning(strip=("emoji",) if vocabulary == "words" else ())}
    before = contents(album)
    alone, pooled = (prepare(album, tmp_path / str(workers), workers=workers, **options) for workers in (0, 2))
    assert contents(alone.folder) == contents(pooled.folder)
    assert contents(album) == before
    assert (
        prepare(shutil.move(album, tmp_path / "moved"), tmp_path / "again", **options).fingerprint == alone.fingerprint
    )


def test_an_interrupted_run_goes_on_to_the_same_result(album, tmp_path, monkeypatch, decoded):
    monkeypatch.setattr(stages, "PICTURES_PER_BATCH", 8)
    decoded.stop_at = 20
    with pytest.raises(KeyboardInterrupt):
        prepare(album, tmp_path / "out")
    assert not is_prepared(tmp_path / "out")
    [shard] = (tmp_path / "out").rglob("pixels-*")
    shard.write_bytes(shard.read_bytes() + b"written after the last commit")
    decoded.stop_at = None
    resumed = prepare(album, tmp_path / "out")
    assert len(decoded) == 20 + 24
    assert contents(resumed.folder) == contents(prepare(album, tmp_path / "unbroken").folder)


def test_a_finished_folder_is_reused_until_something_changes(album, photo, decoded):
    out = album / "prepared"
    fingerprints = [prepare(album, out).fingerprint]
    assert prepare(album, out).fingerprint == fingerprints[0] and len(decoded) == 40
    photo(99, album / "0.png")
    fingerprints.append(prepare(album, out).fingerprint)
    (album / "captions.csv").write_text((album / "captions.csv").read_text().replace("view", "shot"))
    fingerprints.append(prepare(album, out).fingerprint)
    fingerprints.append(prepare(album, out, picture_size=16).fingerprint)
    assert len(set(fingerprints)) == 4


def test_a_damaged_folder_is_named_and_built_again(album, tmp_path):
    out = prepare(album, tmp_path / "out").folder
    (out / "pixels-00000.u8").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"pixels-00000\.u8 is missing or damaged"):
        PreparedData(out)
    assert prepare(album, out).pixels([39]).any()


def test_nothing_is_lost_to_a_foreign_folder_or_a_failed_rebuild(album, tmp_path, table):
    before = contents(album)
    with pytest.raises(UserError, match="not made by captionzoo prepare"):
        prepare(album, album)
    assert contents(album) == before
    data = prepare(album, tmp_path / "out")
    with pytest.raises(UserError, match="no usable pair"):
        prepare(table(album / "captions.csv", [("gone.png", "x")]), data.folder)
    assert PreparedData(data.folder).fingerprint == data.fingerprint


def test_the_report_shows_reasons_and_pictures_and_keeps_text_as_text(album, tmp_path, table):
    rows = [("0.png", "<script>kept</script>"), ("<b>gone.png", "<script>dropped</script>")]
    page = (prepare(table(album / "captions.csv", rows), tmp_path / "out").folder / "report.html").read_text("utf-8")
    assert "<script>" not in page and "<b>gone" not in page
    for expected in ("1 missing picture", "captions.csv row 3", "&lt;script&gt;kept", "data:image/jpeg"):
        assert expected in page


names = st.sampled_from(
    ["0.png", "1.png", "2", "broken.png", "gone.png", "", "..", "\ud83d.png", "a\0", "x" * 300, None]
)
captions = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["same", None, {"a": 1}])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(names, captions), max_size=12), st.sampled_from([(), ("symbols", "emoji")]))
def test_no_row_is_unaccounted_for(tmp_path_factory, photo, lines, rows, strip):
    folder = tmp_path_factory.mktemp("rows")
    for index in range(3):
        photo(index, folder / f"{index}.png")
    (folder / "broken.png").write_text("404")
    rows = [("0.png", "kept"), *rows]
    (folder / "t.jsonl").write_text("".join(json.dumps({"image": name, "caption": text}) + "\n" for name, text in rows))
    data = prepare(folder, folder / "out", clean=Cleaning(strip=strip), picture_size=8)
    assert data.summary["read"] == len(rows) == data.summary["kept"] + sum(data.summary["dropped"].values())
    assert Counter(reason for (reason,) in lines(data, "dropped", "reason")) == data.summary["dropped"]
    stored = sum(len(data.split(name).token_offsets) - 1 for name in SPLITS)
    assert len(lines(data, "records")) == stored == data.summary["kept"]


def test_the_command_prints_only_json_and_passes_its_options_on(album, tmp_path, command):
    options = ["--clean", "social", "--names", "none", "--language", "none", "--max-words", "9", "--picture-size", "16"]
    (album / "3.png").unlink()
    done = command("prepare", album, "--out", tmp_path / "out", "--json", *options)
    assert json.loads(done.stdout).items() >= {"read": 80, "kept": 78, "dropped": {"missing_picture": 2}}.items()
    assert PreparedData(tmp_path / "out").picture_size == 16
    wrong = command("prepare", album, "--out", tmp_path / "out", "--strip", "emojis")
    assert wrong.returncode == 2 and 'Did you mean "emoji"' in wrong.stderr


def test_repeats_are_not_trained_on_twice_but_are_scored(album, tmp_path, table):
    rows = [("0.png", "a dog"), ("0.png", "a cat"), ("0.png", "a dog"), ("1.png", "a dog")]
    data = prepare(table(album / "captions.csv", rows), tmp_path / "out", splits="all-test")
    assert data.split("test").references() == [["a dog", "a cat"], ["a dog"]]
    assert data.split("test").scored_references() == [["a dog", "a cat", "a dog"], ["a dog"]]
    assert sorted((record.image, record.caption) for record in read_records(data.folder)) == sorted(rows)


def test_preparing_leaves_the_hosts_environment_and_warnings_alone(album, tmp_path):
    script = """
import os, sys, warnings
before = dict(os.environ)
import captionzoo
captionzoo.prepare(*sys.argv[1:])
from captionzoo.data_pipeline.cleaning.names import _one_thread
with _one_thread():
    pass
assert dict(os.environ) == before
assert not any("PIL" in str(each) for each in warnings.filters)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KMP_")}
    subprocess.run([sys.executable, "-c", script, album, tmp_path / "out"], check=True, env=environment)
