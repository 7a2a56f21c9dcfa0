"""Files as other tools write them give the right pairs, or stop and name the option."""

import json
import logging
import shutil
import time

import numpy as np
import pytest

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.readers import ReadOptions, find_source, read_records
from captionzoo.data_pipeline.readers.finder import PictureFinder
from captionzoo.errors import UserError

PICTURE = ...
DOG = ["A grey dog sleeps on the porch.", "An old dog lies by the door.", "A dog naps in the shade."]
BOAT = ["A boat drifts on the lake.", "Two people row a small boat.", "A wooden boat near some reeds."]


@pytest.fixture
def kept(files, tmp_path, lines):
    def prepared(content, entry="", **options):
        data = prepare(files(content) / entry, tmp_path / "out", picture_size=8, **options)
        return lines(data, "records", "image", "caption")

    return prepared


def pictures(*names):
    return dict.fromkeys(names, PICTURE)


@pytest.mark.parametrize("path", ["/data/local-files/?d=photos/{}.jpg", "/data/local-files/?d=photos%5C{}.jpg"])
def test_a_tasks_number_is_not_its_picture(kept, caplog, path):
    tasks = [{"scan": path.format(name), "id": at, "caption": f"Of {name}"} for at, name in enumerate([10, 1], 1)]
    with caplog.at_level(logging.INFO):
        found = kept({"t.json": tasks, **pictures("photos/1.jpg", "photos/2.jpg", "photos/10.jpg")})
    assert found == [("photos/10.jpg", "Of 10"), ("photos/1.jpg", "Of 1")]
    assert 'image from "scan", caption from "caption"' in caplog.text


@pytest.mark.parametrize("nested", [False, True])
def test_renamed_uploads_are_found_in_a_flat_or_nested_export(kept, nested):
    def task(upload, text):
        path = f"/data/upload/3/{upload}"
        annotations = [{"id": 9, "result": [{"value": {"text": [text]}, "type": "textarea"}]}]
        whole = {"id": 1, "annotations": annotations, "file_upload": upload, "data": {"scan": path}}
        return whole if nested else {"scan": path, "id": 1, "caption": text}

    tasks = [task("0a1b2c3d-old_dog.jpg", DOG[0]), task("99ffee00-boat.jpg", BOAT[0])]
    tasks += [task("00000001-twin.jpg", "One twin"), task("00000002-twin.jpg", "The other")]
    found = kept({"t.json": tasks, **pictures("in/old dog.jpg", "in/boat.jpg", "in/twin.jpg", "in/1.jpg")})
    assert found == [("in/old dog.jpg", DOG[0]), ("in/boat.jpg", BOAT[0])]


def test_rows_under_the_names_of_splits_with_several_pictures_each(files):
    def study(name):
        return {"id": name, "report": f"About {name}", "views": [f"{name}/0.png", f"{name}/1.png"]}

    folder = files({"t.json": {"train": [study("a"), study("b")], "val": [study("c")], "test": [study("d")]}})
    records = list(read_records(folder / "t.json", caption_column="report"))
    assert [record.split for record in records] == ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
    assert [(record.image, record.caption) for record in records[3:5]] == [
        ("b/1.png", "About b"),
        ("c/0.png", "About c"),
    ]


@pytest.mark.parametrize(
    ("document", "options"),
    [
        ({"info": {"description": "A set"}, "data": [{"image": "a.jpg", "captions": DOG}]}, {}),
        ({"v1": {"rows": [{"image": "a.jpg", "en": DOG}]}}, {"caption_column": "v1.rows.en"}),
        ({"images": [{"file": "a.jpg", "captions": [{"text": text, "by": 7} for text in DOG]}]}, {}),
        ({"annotations": [{"image_id": "a.jpg", "caption": text} for text in DOG]}, {}),
        ([{"picture": {"path": "a.jpg"}, "texts": {"en": DOG, "de": ["x"]}}], {"caption_column": "texts.en"}),
        ([{"posts": [{"image": "a.jpg", "caption": text} for text in DOG]}], {}),
        ({"a.jpg": DOG}, {}),
        ({"a.jpg": {"caption": DOG, "tags": "dog, porch"}}, {}),
        ({"old": [{"image": "b.jpg", "text": "x"}], "new": [{"image": "a.jpg", "text": DOG}]}, {"sheet": "new"}),
    ],
)
def test_nested_json_gives_its_pairs(files, document, options):
    records = read_records(files({"t.json": json.dumps(document, indent=1)}) / "t.json", **options)
    assert [(record.image, record.caption) for record in records] == [("a.jpg", text) for text in DOG]


@pytest.mark.parametrize(
    "cell", [str, json.dumps, lambda texts: str(np.array(texts)), lambda texts: json.dumps(texts, indent=1)]
)
def test_a_printed_list_is_several_captions(tmp_path, table, cell):
    texts = [*DOG, 'It\'s "warm" 🐕']
    path = table(tmp_path / "t.csv", [("a.jpg", cell(texts)), ("b.jpg", "[New] A boat")])
    assert [record.caption for record in read_records(path)] == [*texts, "[New] A boat"]
    assert len(list(read_records(path, captions="whole"))) == 2


def test_lines_of_an_id_and_a_caption(kept):
    text = f"1001_ab startseq {DOG[0]} endseq\n1001_ab {DOG[1]}\n\n1002_cd Oars, reeds; water\n"
    found = kept({"descriptions.txt": text, **pictures("in/1001_ab.jpg", "in/1002_cd.jpg")})
    assert found == [("in/1001_ab.jpg", DOG[0]), ("in/1001_ab.jpg", DOG[1]), ("in/1002_cd.jpg", "Oars, reeds; water")]


def test_a_caption_file_comes_before_the_tags_beside_it(kept):
    content = {"a.png": PICTURE, "a.caption": DOG[0], "a.txt": "dog, porch", "b.png": PICTURE, "b.txt": BOAT[0]}
    assert kept(content) == [("a.png", DOG[0]), ("b.png", BOAT[0])]
    assert kept(content, caption_suffix=".txt") == [("a.png", "dog, porch"), ("b.png", BOAT[0])]


def sidecars(*texts, name="{}"):
    stems = [name.format(at) for at in range(len(texts))]
    return pictures(*(f"{stem}.png" for stem in stems)) | {f"{s}.txt": t for s, t in zip(stems, texts, strict=True)}


def test_a_text_with_a_caption_on_each_line_is_several(kept):
    content = sidecars("\r\n".join(DOG), "\n".join(BOAT) + "\n")
    assert [caption for _, caption in kept(content)] == DOG + BOAT
    assert len(kept(content, captions="whole")) == 2


@pytest.mark.parametrize(
    "content",
    [
        sidecars("\n".join(DOG), "\n".join(BOAT), name="2024-0{}_UTC"),
        sidecars("\n".join([*DOG, "#dogs of the porch"]), "\n\n".join(BOAT)),
        sidecars(*2 * ["A grey dog that has\nslept all day on the\nporch of the house."]),
    ],
    ids=["instaloader", "posts", "wrapped"],
)
def test_a_post_or_a_wrapped_paragraph_stays_whole(kept, content):
    assert len(kept(content)) == 2


def test_texts_that_could_be_either_need_the_option(kept):
    content = sidecars("\n".join(DOG[:2]), BOAT[0], BOAT[1], BOAT[2])
    with pytest.raises(UserError, match=r"--captions lines.*--captions whole"):
        kept(content)
    assert len(kept(content, captions="lines")) == 5


def test_rich_text_is_no_caption(files, tmp_path, lines):
    data = prepare(files(sidecars(DOG[0], r"{\rtf1\ansi\f0 A boat.}")), tmp_path / "out")
    [(reason, detail)] = lines(data, "dropped", "reason", "detail")
    assert reason == "broken_text" and "Save it as plain text" in detail


def test_a_linked_folder_is_read_once(kept, files, tmp_path):
    folder = files(sidecars(DOG[0], name="in/{}") | sidecars(BOAT[0], name="far/b{}"))
    shutil.move(folder / "far", tmp_path / "far")
    for name, target in {"more": tmp_path / "far", "again": folder / "in", "up": tmp_path}.items():
        (folder / name).symlink_to(target)
    assert kept({}) == [("in/0.png", DOG[0]), ("more/b0.png", BOAT[0])]


def test_rejected_and_canned_captions_are_set_aside(files, tmp_path):
    flags = [{}, {"is_rejected": True}, {"is_precanned": True, "is_rejected": False}]
    annotations = [{"image_id": 5, "caption": text} | flag for text, flag in zip(DOG, flags, strict=True)]
    content = {"images": [{"id": 5, "file_name": "a.jpg"}], "annotations": annotations}
    data = prepare(files({"annotations/val.json": content, "val/a.jpg": PICTURE}), tmp_path / "out")
    assert data.summary == {"read": 3, "kept": 1, "dropped": {"set_aside": 2}}


@pytest.mark.parametrize(
    "text",
    [
        "image,split\na.jpg,train",
        "a.jpg,train\na.jpg,test",
        "a.jpg,3\na.jpg,7",
        "filename,credit\na.jpg,Taken by a passer-by in May",
        "Datei,Fotograf\na.jpg,Ana Silva",
    ],
)
def test_not_any_column_is_the_caption(kept, text):
    with pytest.raises(UserError, match=r"no caption column.*--caption-column"):
        kept({"t.csv": text, "a.jpg": PICTURE})


def test_sentences_beside_pictures_are_captions_under_any_header(kept):
    assert kept({"t.csv": f"Bild;Beschreibung\na.jpg;{DOG[0]}", "a.jpg": PICTURE}) == [("a.jpg", DOG[0])]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("may/1.jpg", "june/2.jpg"),
        ("1.jpg", "june/2.jpg"),
        ("2024/may/1.jpg", "2023/may/2.jpg"),
        (r"C:\ana\may\1.jpg", r"C:\ana\june\2.jpg"),
        ("https://example.com/may/1.jpg", "https://example.com/june/2.jpg"),
    ],
)
def test_a_folder_that_contradicts_the_match_makes_a_missing_picture(files, tmp_path, lines, right, wrong):
    folder = files({"t.csv": f"image,caption\n{wrong},no\n{right},yes", **pictures("2024/may/1.jpg", "2024/may/2.jpg")})
    data = prepare(folder, tmp_path / "out")
    assert lines(data, "records", "caption") == [("yes",)]
    [(reason, detail)] = lines(data, "dropped", "reason", "detail")
    assert reason == "missing_picture" and "--images" in detail


def test_a_path_to_another_file_is_not_its_namesake_but_a_copy_is(kept, files, tmp_path, photo):
    folder, old = files(pictures("1.jpg", "2.jpg")), tmp_path / "old"
    shutil.copytree(folder, old)
    photo(50, old / "2.jpg")
    assert kept({"t.csv": f"image,caption\n{old}/1.jpg,copied\n{old}/2.jpg,another"}) == [("1.jpg", "copied")]
    assert len(kept({}, images=folder)) == 2


def test_a_picture_at_the_top_is_not_one_in_a_folder_that_is_gone(kept):
    content = {"t.csv": "image,caption\n1.jpg,yes\njune/2.jpg,no", **pictures("1.jpg", "2.jpg")}
    assert kept(content) == [("1.jpg", "yes")]


def test_a_renamed_folder_is_mended_by_naming_it(kept, tmp_path):
    content = {"t.csv": "image,caption\nimages/a.jpg,x", "photos/a.jpg": PICTURE}
    with pytest.raises(UserError, match="--images"):
        kept(content)
    assert kept(content, images=tmp_path / "source" / "photos") == [("a.jpg", "x")]


def test_many_files_of_one_name_take_linear_time(files):
    names = [f"sku{number}/front.jpg" for number in range(3000)]
    rows = "".join(f"D:/shop/{name},x\n" for name in names)
    folder = files({"t.csv": f"image,caption\n{rows}", **dict.fromkeys(names, "")})
    finder, start = PictureFinder(folder), time.process_time()
    assert [finder.find(record).name for record in find_source(folder / "t.csv", ReadOptions()).records()] == names
    assert time.process_time() - start < 5


def test_words_come_back_in_their_usual_case(files, tmp_path):
    texts = ["Ein Hund läuft am Strand.", "Am Strand liegt ein Hund.", "Hund und Katze in den USA. Ein Bild."]
    data = prepare(files(sidecars(*texts)), tmp_path / "out", coverage=1)
    assert [data.vocabulary.decode(data.vocabulary.encode(text.lower())) for text in texts[:2]] == texts[:2]
    assert data.vocabulary.decode(data.vocabulary.encode("katze in den usa")) == "Katze in den USA."


@pytest.mark.parametrize("text", ["一只猫在窗台上睡觉。", "猫がソファーで寝ている。", "แมวนอนอยู่บนโซฟา"])
def test_a_script_without_spaces_is_learned_by_character(files, tmp_path, text):
    vocabulary = prepare(files(sidecars(text)), tmp_path / "out", coverage=1).vocabulary
    assert vocabulary.kind == "characters" and len(vocabulary.encode(text)) >= 10
    assert vocabulary.decode(vocabulary.encode(text)) == text
