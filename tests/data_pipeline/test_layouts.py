import json

import pytest

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.data_pipeline.readers import read_records
from captionzoo.errors import UserError

ONE, TWO = "Café à São Paulo 🐈", "NA"
PICTURE = ...


def coco(image_id, caption):
    images = [{"id": image_id, "file_name": f"{image_id:03}.jpg"}]
    return {"images": images, "annotations": [{"image_id": image_id, "caption": caption}]}


def karpathy(name, split, caption):
    return {"filepath": "val2014", "filename": name, "split": split, "sentences": [{"tokens": [], "raw": caption}]}


# name: (files, the file that a user may name instead of the folder, kept rows, dropped counts)
LAYOUTS = {
    "coco": (
        {
            "annotations/captions_train2017.json": coco(1, ONE),
            "annotations/captions_val2017.json": coco(2, TWO),
            "annotations/instances_val2017.json": {"images": [{"id": 2}], "annotations": [{"bbox": []}]},
            "train2017/001.jpg": PICTURE,
            "val2017/002.jpg": PICTURE,
        },
        None,
        [("train2017/001.jpg", ONE, "train"), ("val2017/002.jpg", TWO, "validation")],
        {},
    ),
    "one coco file": (
        {"annotations/captions_val2017.json": coco(1, ONE), "val2017/001.jpg": PICTURE},
        "annotations/captions_val2017.json",
        [("val2017/001.jpg", ONE, "train")],
        {},
    ),
    "karpathy": (
        {
            "dataset_coco.json": {"images": [karpathy("a.jpg", "restval", ONE), karpathy("b.jpg", "test", TWO)]},
            "val2014/a.jpg": PICTURE,
            "val2014/b.jpg": PICTURE,
        },
        "dataset_coco.json",
        [("val2014/a.jpg", ONE, "train"), ("val2014/b.jpg", TWO, "test")],
        {},
    ),
    "flickr8k": (
        {
            "text/Flickr8k.token.txt": f'a.jpg#0\t"{ONE}"\nb.jpg#0\t{TWO}\nc.jpg.1#0\tunlisted\nstray\n',
            "text/Flickr8k.lemma.token.txt": "a.jpg#0\tlemmas\n",
            "text/ExpertAnnotations.txt": "a.jpg\tb.jpg#2\t1\t1\t1\n",
            "text/Flickr_8k.trainImages.txt": "a.jpg\n",
            "text/Flickr_8k.devImages.txt": "b.jpg\r\n",
            "Flicker8k_Dataset/a.jpg": PICTURE,
            "Flicker8k_Dataset/b.jpg": PICTURE,
        },
        "text/Flickr8k.token.txt",
        [("Flicker8k_Dataset/a.jpg", f'"{ONE}"', "train"), ("Flicker8k_Dataset/b.jpg", TWO, "validation")],
        {"malformed_row": 1, "not_in_official_splits": 1},
    ),
    "flickr30k as a table": (
        {"results.csv": f"image_name| comment_number| comment\n1.jpg| 0| {ONE}, too\n", "images/1.jpg": PICTURE},
        "results.csv",
        [("images/1.jpg", f"{ONE}, too", "train")],
        {},
    ),
    "image folder": (
        {
            "test/metadata.csv": f"file_name,text\n1.jpg,{TWO}\n",
            "train/metadata.jsonl": {"file_name": "1.jpg", "text": ONE},
            "test/1.jpg": PICTURE,
            "train/1.jpg": PICTURE,
        },
        None,
        [("test/1.jpg", TWO, "test"), ("train/1.jpg", ONE, "train")],
        {},
    ),
    "side-cars": (
        {
            **dict.fromkeys(["train/a.JPG", "train/bare.jpg", "val/b.jpg"], PICTURE),
            "train/A.txt": f"{ONE}\n",
            "val/b.jpg.txt": TWO.encode("utf-16"),
            "train/gone.txt": "no picture",
            "README.txt": "Pictures and texts.",
        },
        None,
        [("train/a.JPG", ONE, "train"), ("val/b.jpg", TWO, "validation")],
        {"missing_picture": 1, "no_caption": 1},
    ),
    "instacities": (
        {
            "img_resized_1M/cities_instagram/london/1.jpg": PICTURE,
            "img_resized_1M/cities_instagram/sydney/1.jpg": PICTURE,
            "captions_resized_1M/cities_instagram/sydney/1.txt": ONE,
            "InstaCities1M_readme.txt": "Two trees.",
        },
        None,
        [("img_resized_1M/cities_instagram/sydney/1.jpg", ONE, "train")],
        {"no_caption": 1},
    ),
    "instaloader": (
        {
            **dict.fromkeys(["2024_UTC_1.jpg", "2024_UTC_2.jpg", "2023_UTC_profile_pic.jpg"], PICTURE),
            "2024_UTC.txt": ONE,
            "2024_UTC_location.txt": "A town",
            "2024_UTC_comments.json": [{"id": 1, "text": "nice"}],
        },
        None,
        [("2024_UTC_1.jpg", ONE, "train"), ("2024_UTC_2.jpg", ONE, "train")],
        {"no_caption": 1},
    ),
    "instagram export": (
        {
            "your_instagram_activity/media/posts_1.json": [
                {"title": ONE.encode().decode("latin-1"), "media": [{"uri": "media/1.jpg"}, {"uri": "media/2.mp4"}]},
                {"media": [{"uri": "media/3.jpg", "title": TWO}]},
            ],
            "media/1.jpg": PICTURE,
            "media/3.jpg": PICTURE,
        },
        "your_instagram_activity/media/posts_1.json",
        [("media/1.jpg", ONE, "train"), ("media/3.jpg", TWO, "train")],
        {"video": 1},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_from_its_folder_or_its_file(files, tmp_path, lines, layout):
    content, entry, kept, dropped = LAYOUTS[layout]
    folder = files(content)
    for index, named in enumerate([folder, *([folder / entry] if entry else [])]):
        data = prepare(named, tmp_path / f"out{index}")
        assert lines(data, "records", "image", "caption", "split") == kept
        assert data.summary["dropped"] == dropped


def test_references_need_no_pictures(files):
    [record] = read_records(files({"captions.json": json.dumps(coco(7, ONE)).encode("utf-16")}))
    assert (record.image, record.image_id, record.caption) == ("007.jpg", "7", ONE)


@pytest.mark.parametrize(
    "content, message",
    [
        ({"a.csv": "image,caption\na,b", "a old.csv": "image,caption\na,c"}, "a old.csv, a.csv. Name the one"),
        ({"a.jpg": PICTURE, "a.txt": "x", "guesses.jsonl": {"image": "a.jpg", "caption": "y"}}, "--layout sidecar"),
        ({"a.jpg": PICTURE}, "1 pictures and no captions"),
        ({"a.jpg": PICTURE, "t.csv": "image,likes,words\na.jpg,1,x"}, "--caption-column"),
        ({"t.csv": "image,caption,split\na.jpg,x,later"}, 'row 2: the split "later"'),
        ({"t.csv": "image,caption\ngone.jpg,x"}, r'(?s)no usable pair.*t.csv row 2: no picture "gone.jpg".*--images'),
    ],
)
def test_an_unclear_source_gets_the_cause_and_the_mend(files, tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        prepare(files(content), tmp_path / "out")


@pytest.mark.parametrize(
    "written",
    [
        r"C:\Users\ana\Pictures\may\Café 1.jpg",
        "/home/ana/old-name/Café 1.jpg",
        r"may\Café 1.jpg",
        "CAFE\u0301 1.JPG",
        "Café 1",
        "https://example.com/uploads/Caf%C3%A9%201.jpg?width=640",
    ],
)
def test_a_path_from_another_machine_finds_its_picture(files, tmp_path, lines, written):
    folder = files({"t.csv": f"image,caption\n{written},x", "may/Café 1.jpg": PICTURE, "may/other.jpg": PICTURE})
    assert lines(prepare(folder, tmp_path / "out"), "records", "image") == [("may/Café 1.jpg",)]


def test_a_caption_never_goes_to_a_namesake_in_another_folder(files, tmp_path, lines):
    names = ["D:/x/paris/1.jpg", "1.jpg", "london/2.jpg", "paris/3.jpg", "rome/3.jpg"]
    pictures = dict.fromkeys(["paris/1.jpg", "london/1.jpg", "paris/2.jpg", "paris/3.jpg"], PICTURE)
    folder = files({"t.csv": "image,caption\n" + "".join(f"{name},{name}\n" for name in names), **pictures})
    data = prepare(folder, tmp_path / "out")
    assert lines(data, "records", "image", "caption") == [("paris/1.jpg", names[0]), ("paris/3.jpg", names[3])]
    assert data.summary["dropped"] == {"missing_picture": 2, "ambiguous_picture": 1}


def test_no_path_in_a_table_leaves_the_named_folders(files, tmp_path, photo, lines):
    private = tmp_path / "source-private" / "secret.jpg"
    photo(99, private)
    rows = f"image,caption\na.jpg,in\n../source-private/secret.jpg,up\n{private},absolute\nlink.jpg,link\n"
    folder = files({"t.csv": rows, "a.jpg": PICTURE})
    (folder / "link.jpg").symlink_to(private)
    data = prepare(folder, tmp_path / "out")
    assert lines(data, "records", "caption") == [("in",)]
    assert data.summary["dropped"] == {"missing_picture": 2, "outside_folders": 1}
    assert prepare(folder, tmp_path / "out", images=private.parent).summary["kept"] == 4
