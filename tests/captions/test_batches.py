import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from captionzoo.data_pipeline.batching import loader
from captionzoo.data_pipeline.batching.batches import CaptionBatches, CaptionRows, Pixels
from captionzoo.data_pipeline.batching.loader import Feed
from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, pack_texts
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.vocabulary import END, START
from captionzoo.errors import UserError


def batches_of(data, batch_size=8):
    rows = CaptionRows(data, "train", data.vocabulary, 128)
    source = Pixels(data, data.picture_size, 16, strength=1.0)
    return CaptionBatches(rows, source, BatchPlan(rows.lengths, batch_size, 2, seed=0), seed=0, word_dropout=0.2)


def prepare_pairs(folder, captions_by_picture):
    """Every picture is dark on the left and light on the right."""
    lines = ["image,caption,split"]
    for number, captions in enumerate(captions_by_picture):
        halves = np.repeat([[[number] * 3] * 16 + [[255] * 3] * 16], 32, axis=0)
        Image.fromarray(halves.astype("uint8")).save(folder / f"{number}.png")
        lines += [f"{number}.png,{caption},train" for caption in captions]
    Image.new("RGB", (32, 32), "red").save(folder / "held-out.png")
    (folder / "captions.csv").write_text("\n".join([*lines, "held-out.png,red,val"]), encoding="utf-8")
    return prepare(
        folder / "captions.csv", folder.with_name(folder.name + "-prepared"), picture_size=32, workers=0, coverage=1
    )


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=300), st.integers(1, 9), st.integers(1, 4))
def test_an_epoch_holds_each_row_once_in_few_shapes(lengths, batch_size, buckets):
    plan = BatchPlan(np.array(lengths), batch_size, buckets, seed=1)
    epoch = [plan.at(plan.batches_per_epoch + index) for index in range(plan.batches_per_epoch)]
    assert sorted(row for rows, _ in epoch for row in rows if row != NO_ROW) == list(range(len(lengths)))
    assert all(lengths[row] <= length for rows, length in epoch for row in rows if row != NO_ROW)
    assert len({(len(rows), length) for rows, length in epoch}) <= buckets


def test_each_epoch_and_each_seed_has_a_new_order():
    def order(seed, epoch):
        plan = BatchPlan(np.full(40, 5), 4, 1, seed)
        return tuple(np.concatenate([plan.at(10 * epoch + index)[0] for index in range(10)]))

    assert len({order(0, 0), order(0, 1), order(0, 2), order(1, 0)}) == 4
    assert order(0, 1) == order(0, 1)


def test_a_cut_caption_is_not_taught_to_end():
    packed = pack_texts([[[4, 5], [6, 7, 8, 9]]], 7, max_tokens=2)
    assert packed["tokens"].tolist() == [[START, 4, 5, START, 6, 7, 0]]
    assert packed["targets"].tolist() == [[4, 5, END, 6, 7, 8, 0]]
    assert packed["positions"].tolist() == [[0, 1, 2, 0, 1, 2, 0]]


def test_a_picture_with_very_many_captions_keeps_them_all_without_lengthening_other_rows(tmp_path):
    captions = [[f"caption number {number}" for number in range(200)], *([f"other {number}"] for number in range(60))]
    data = prepare_pairs(tmp_path, captions)
    rows = CaptionRows(data, "train", data.vocabulary, 128)
    names = [picture.name for picture in data.pictures(rows.pictures)]
    found = {(name, data.vocabulary.decode(text)) for row, name in enumerate(names) for text in rows.captions(row)}
    assert found == {
        (f"{number}.png", f"{text.capitalize()}.") for number, texts in enumerate(captions) for text in texts
    }
    assert rows.lengths.max() <= 4


@pytest.mark.parametrize(
    ("caption", "mirrored"),
    [("a bright wall", True), ("the LEFT half is dark", False), ("rightmost", False), ("à gauche", False)],
)
def test_a_picture_is_never_mirrored_when_any_caption_names_a_side(tmp_path, caption, mirrored):
    batches = batches_of(prepare_pairs(tmp_path, [["two halves", caption]]))
    pictures = np.concatenate([batches.batch(index)["pictures"] for index in range(30)])
    assert (pictures[:, :, 0].mean(axis=(1, 2)) > pictures[:, :, -1].mean(axis=(1, 2))).any() == mirrored


@pytest.mark.parametrize("workers", [0, 2, None])
def test_batches_are_the_same_for_any_workers_and_across_a_change_of_workers(prepared_scenes, workers, monkeypatch):
    for name, value in {"TRIAL": range(1, 3), "TOLERATED_WAIT": 0, "MIN_CORES_FOR_WORKERS": 1}.items():
        monkeypatch.setattr(loader, name, value)
    batches = batches_of(prepared_scenes)
    with closing(Feed(batches, 17, workers)) as feed:
        for index in range(17, 25):
            np.testing.assert_equal(next(feed), batches.batch(index))


def test_a_feed_closes_while_a_batch_is_being_made():
    class Slow:
        def batch(self, index):
            time.sleep(0.02)
            return {"index": np.array([index])}

    for start in range(10):
        with closing(Feed(Slow(), start, 0)) as feed:
            assert int(next(feed)["index"][0]) == start


def test_a_fault_in_the_input_reaches_the_loop_as_itself():
    class Failing:
        def batch(self, index):
            if index == 2:
                raise UserError("a picture has gone")
            return {"index": np.array([index])}

    with closing(Feed(Failing(), 0, 0)) as feed:
        assert [int(next(feed)["index"][0]) for _ in range(2)] == [0, 1]
        with pytest.raises(UserError, match="a picture has gone"):
            next(feed)


def test_a_short_row_shows_each_caption_in_turn_and_keeps_all_as_references(tmp_path):
    captions = ["a red cup", "one blue plate", "two green forks"]
    data = prepare_pairs(tmp_path, [captions])
    rows = CaptionRows(data, "train", data.vocabulary, 128)
    plan = BatchPlan(np.minimum(rows.lengths, 4), 1, 1, seed=0)
    batches = CaptionBatches(rows, Pixels(data, 32, 16), plan, seed=0, reference_length=6)
    shown = {data.vocabulary.decode(batches.batch(index)["targets"][0]) for index in range(20)}
    assert shown == {f"{caption.capitalize()}." for caption in captions}
    assert set(map(data.vocabulary.decode, batches.batch(0)["references"][0])) == shown


def test_a_caption_cut_by_the_end_of_its_row_is_not_taught_to_end():
    assert pack_texts([[[4, 5], [6, 7, 8], [9]]], 5, max_tokens=9)["targets"].tolist() == [[4, 5, END, 6, 7]]
