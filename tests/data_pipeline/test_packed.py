"""Pictures inside Parquet files, shards and a program's own objects."""

import hashlib
import io
import json
import tarfile

import numpy as np
import pandas
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

from captionzoo.data_pipeline.pictures import load_square
from captionzoo.data_pipeline.prepared import SPLITS
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.readers import read_records
from captionzoo.errors import UserError
from captionzoo.evaluation.scoring import score

NAMES = [f"{index}.png" for index in range(40)]


def captions(name):
    return [f"A {kind} of thing {name[:-4]}." for kind in ("photo", "view")]


def write_parquet(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path, **options)
    return path


def write_shard(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def as_datasets_stores_it(album, out):
    for part, names in enumerate([NAMES[:35], NAMES[35:]]):
        rows = [{"image": {"bytes": (album / n).read_bytes(), "path": n}, "text": captions(n)} for n in names]
        write_parquet(out / "data" / f"train-0000{part}-of-00002.parquet", rows, row_group_size=34)
    (out / "dataset_infos.json").write_text('{"default": {"description": "Things"}}')
    return out


def with_bare_bytes(album, out):
    rows = [{"jpg": (album / n).read_bytes(), "file_name": n, "caption": text} for n in NAMES for text in captions(n)]
    return write_parquet(out / "t.parquet", rows)


def with_paths(album, out):
    (album / "captions.csv").unlink()
    rows = [{"file_name": name, "md5": bytes(16), "captions": captions(name)} for name in NAMES]
    write_parquet(album / "metadata.parquet", rows)
    return album


def as_img2dataset_writes_it(album, out):
    for part, names in enumerate([NAMES[:25], NAMES[25:]]):
        about = [{"caption": captions(name), "url": f"https://example.com/{name}", "key": name} for name in names]
        members = []
        for name, fields in zip(names, about, strict=True):
            members += [(name, (album / name).read_bytes()), (f"{name[:-4]}.json", json.dumps(fields).encode())]
        write_shard(out / f"0000{part}.tar", members)
        write_parquet(out / f"0000{part}.parquet", about)
        (out / f"0000{part}_stats.json").write_text('{"count": 25}')
    return out


def as_a_data_frame(album, out):
    return pandas.DataFrame({"image": NAMES, "caption": [np.array(captions(name)) for name in NAMES]})


def as_a_generator(album, out):
    return (({"bytes": (album / name).read_bytes(), "path": name}, captions(name)) for name in NAMES)


@pytest.mark.parametrize(
    "pack",
    [as_datasets_stores_it, with_bare_bytes, with_paths, as_img2dataset_writes_it, as_a_data_frame, as_a_generator],
)
def test_every_packing_gives_the_folders_records_and_originals(album, tmp_path, lines, monkeypatch, pack):
    monkeypatch.chdir(album)
    loose = prepare(album, tmp_path / "loose", picture_size=8)
    packed = prepare(pack(album, tmp_path / "packed"), tmp_path / "out", picture_size=8)
    keys = ("image", "caption", "split")
    assert sorted(lines(packed, "records", *keys)) == sorted(lines(loose, "records", *keys))
    assert packed.fingerprint == loose.fingerprint
    monkeypatch.chdir(tmp_path)
    for picture in packed.pictures([39, 0, 33, 34, 1]):
        assert hashlib.sha256(picture.path.read_bytes()).hexdigest() == picture.digest
        assert (load_square(picture.path, 32) == load_square(album / picture.name, 32)).all()


def test_files_name_their_splits_and_a_row_may_hold_several_pictures_or_none(album, tmp_path, lines):
    def cell(name):
        return {"bytes": (album / name).read_bytes(), "path": None}

    train = [[cell("0.png"), None, cell("1.png")], [], [{"bytes": None, "path": "2.png"}, cell("3.png")]]
    for split, rows in {"train": train, "test": [[cell("4.png")]]}.items():
        table = [{"images": pictures, "caption": f"{split} {at}"} for at, pictures in enumerate(rows)]
        write_parquet(tmp_path / "set" / f"{split}-00000-of-00001-0a1b2c.parquet", table)
    data = prepare(tmp_path / "set", tmp_path / "out", images=album)
    names = {hashlib.sha256((album / name).read_bytes()).hexdigest(): name for name in NAMES}
    found = {
        names[picture.digest]: (split, *texts)
        for split in SPLITS
        for picture, texts in zip(
            data.pictures(data.split(split).pictures), data.split(split).references(), strict=True
        )
    }
    expected = {"0.png": "train 0", "1.png": "train 0", "2.png": "train 2", "3.png": "train 2", "4.png": "test 0"}
    assert found == {name: (text.split()[0], text) for name, text in expected.items()}
    assert data.summary["dropped"] == {"missing_picture": 1}


def test_a_shards_text_comes_first_and_a_bad_sample_spoils_no_other(album, tmp_path, lines):
    picture = (album / "0.png").read_bytes()
    members = [("a.png", picture), ("a.txt", "Café".encode()), ("a.json", b'{"caption": "raw"}'), ("b.txt", b"alone")]
    members += [("c.png", b"404"), ("c.txt", b"broken"), ("d.png", picture), ("d.txt", b"\xff\xfe\0")]
    shard = write_shard(tmp_path / "0.tar", members)
    data = prepare(shard, tmp_path / "out")
    assert lines(data, "records", "image", "caption") == [("a.png", "Café")]
    assert data.summary["dropped"] == {"malformed_row": 1, "missing_picture": 1, "broken_picture": 1}
    assert next(read_records(shard, caption_column="json.caption")).caption == "raw"


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(["t.tar", "t.parquet"]), st.floats(0.01, 0.99))
def test_a_cut_file_is_never_taken_for_a_whole_one(tmp_path_factory, name, share):
    path = tmp_path_factory.getbasetemp() / name
    if name == "t.tar":
        content = write_shard(path, [(f"{at}.{kind}", b"x" * 600) for at in range(4) for kind in ("jpg", "txt")])
        content = content.read_bytes()[: 8 * 1536]
    else:
        content = write_parquet(path, [{"image": b"x", "caption": "y"}]).read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match=rf"{name} is not a .* again"):
        list(read_records(path))


def test_packed_references_of_one_name_are_told_apart_by_their_bytes(tmp_path):
    rows = [(b"1", "a.jpg", "a red bus"), (b"1", "a.jpg", "a bus"), (b"2", "b.jpg", "x"), (b"3", "b.jpg", "y")]
    table = [{"image": {"bytes": content, "path": name}, "caption": text} for content, name, text in rows]
    references = write_parquet(tmp_path / "t.parquet", table)
    assert score({"a.jpg": "a bus"}, references)["rouge_l"] == 100
    with pytest.raises(UserError, match=r'"b\.jpg" fits'):
        score({"b.jpg": "x"}, references)


def test_pictures_may_be_images_arrays_bytes_or_paths(album, tmp_path):
    paths = [album / name for name in NAMES[:4]]
    given = [Image.open(paths[0]), np.asarray(Image.open(paths[1])), paths[2].read_bytes(), paths[3]]
    data = prepare([*zip(given, "abcd", strict=True), (b"404", "e")], tmp_path / "out", picture_size=16)
    assert data.split("train").references() == [["a"], ["b"], ["c"], ["d"]]
    assert (data.pixels(range(4)) == [load_square(path, 16) for path in paths]).all()
    with pytest.raises(UserError, match="Row 1 of the data is neither"):
        prepare(["a.jpg"], tmp_path / "other")


def test_a_strangers_file_cannot_pose_as_rows_from_memory(album, tmp_path):
    cell = {"captionzoo-picture": str(album / "0.png"), "part": "", "name": "a.png"}
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "rows.jsonl").write_text(json.dumps({"image": cell, "caption": "x"}))
    with pytest.raises(UserError):
        prepare(tmp_path / "theirs", tmp_path / "out")
