"""One reader for each kind of caption file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ftfy
import ijson

from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers.columns import Cells, Column
from captionzoo.data_pipeline.readers.records import ReadOptions, Record, split_in_name, split_named
from captionzoo.data_pipeline.readers.tables import read_table
from captionzoo.data_pipeline.readers.text import read_lines, read_text
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.errors import UserError

IMAGE_NAMES = (
    *("image", "file_name", "path", "file", "file_path", "image_name", "image_path", "image_file", "image_file_name"),
    *(
        "img",
        "img_name",
        "img_path",
        "img_file",
        "photo",
        "photo_name",
        "photo_path",
        "photo_file",
        "picture",
        "images",
    ),
)
IMAGE_ID_NAMES = ("image_id", "img_id", "photo_id", "id", "image_url", "url", "media")
CAPTION_NAMES = ("caption", "text", "description", "captions", "caption_text", "sentence", "sentences", "alt_text")
FLICKR_PICTURE_FOLDERS = ("Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images", "flickr30k_images")
FLICKR_LINE = re.compile(r"([^\t,;]+\.\w+)#\d+[\t ](.*)")


def read_pairs_table(path: Path, options: ReadOptions) -> Iterator[Record]:
    columns = {
        "image": Column(IMAGE_NAMES, "--image-column", options.image_column, last_resorts=IMAGE_ID_NAMES),
        "caption": Column(
            CAPTION_NAMES,
            "--caption-column",
            options.caption_column,
            last_resorts=("comment", "title", "post", "post_text", "message", "tweet", "prompt", "raw"),
        ),
    }
    if not options.ignore_splits:
        columns["split"] = Column(
            ("split",), "--split-column", options.split_column, required=False, last_resorts=("partition", "subset")
        )
    rows = read_table(
        path, columns, encoding=options.encoding, sheet=options.sheet, keep_broken=True, guess_header=_pair_header
    )
    folder = path.parent
    for _, place, values, problem in rows:
        split = None if problem else split_named(values.get("split", ""), place)
        broken = Problem("malformed_row", problem) if problem else None
        yield Record(values["image"], values["caption"], split, place, folder, problem=broken)


def _pair_header(cells: Cells) -> Cells | None:
    """Two cells of which one names a picture need no header."""
    is_picture = [is_picture_name(cell) for cell in cells]
    if sorted(is_picture) == [False, True]:
        return ["image" if named else "caption" for named in is_picture]
    return [] if any(is_picture) else None


def read_flickr(path: Path, options: ReadOptions) -> Iterator[Record]:
    """Lines of `name.jpg#0<tab>caption`. Lists of names beside the file give the splits."""
    folder = path.parent
    split_of = {
        line.strip().split(".")[0]: split
        for listing in ([] if options.ignore_splits else sorted(folder.glob("*.txt")))
        if listing != path and (split := split_in_name(listing.name))
        for line in read_lines(listing, options.encoding)
        if len(line.split()) == 1
    }
    lists_training = "train" in split_of.values()
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        place = f"{path.name} line {number}"
        if match := FLICKR_LINE.match(line.rstrip("\n") + " "):
            split = split_of.get(match[1].split(".")[0])
            problem = Problem("not_in_official_splits") if lists_training and not split else None
            yield Record(match[1], match[2].strip(), split, place, folder, problem=problem)
        elif line.strip():
            problem = Problem("malformed_row", "expected name.jpg#0, a tab and the caption.")
            yield Record("", line.strip(), None, place, folder, problem=problem)


def flickr_folders(path: Path) -> list[Path]:
    """The archives unpack the pictures beside the folder of texts."""
    return [folder for name in FLICKR_PICTURE_FOLDERS if (folder := path.parent.parent / name).is_dir()]


def read_coco(path: Path, options: ReadOptions) -> Iterator[Record]:
    folder = next(iter(coco_folders(path)), path.parent)
    content = read_text(path, options.encoding).encode()
    with _json_layout(path, "COCO caption"):
        names = {str(image["id"]): image.get("file_name") for image in _json_items(content, "images.item")}
        for number, annotation in enumerate(_json_items(content, "annotations.item"), 1):
            image_id = str(annotation["image_id"])
            problem = None if image_id in names else Problem("missing_picture", f'"images" has no id {image_id}.')
            place = f"{path.name} annotation {number}"
            image = str(names.get(image_id) or image_id)
            yield Record(image, _caption(annotation["caption"]), None, place, folder, image_id, problem=problem)


def coco_folders(path: Path) -> list[Path]:
    """annotations/captions_train2017.json goes with train2017/ or images/train2017/."""
    part = path.stem.removeprefix("captions_")
    if path.parent.name.lower() != "annotations" or not part.isalnum():
        return []
    root = path.parent.parent
    return [folder for folder in (root / part, root / "images" / part, root / "images") if folder.is_dir()][:1]


def read_karpathy(path: Path, options: ReadOptions) -> Iterator[Record]:
    content = read_text(path, options.encoding).encode()
    with _json_layout(path, "Karpathy split"):
        for number, image in enumerate(_json_items(content, "images.item"), 1):
            place = f"{path.name} image {number}"
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            split = None if options.ignore_splits else split_named(image.get("split", ""), place)
            image_id = str(image["cocoid"]) if "cocoid" in image else None
            for sentence in image["sentences"] or [{"raw": ""}]:
                yield Record(name, _caption(sentence["raw"]), split, place, path.parent, image_id)


def read_instagram_export(path: Path, options: ReadOptions) -> Iterator[Record]:
    """A carousel's caption is the post's title; a single picture's is its own."""
    root = next((media.parent for media in instagram_folders(path)), path.parent)
    with _json_layout(path, "Instagram export"):
        posts = json.loads(read_text(path, options.encoding))
        for number, post in enumerate([posts] if isinstance(posts, dict) else posts, 1):
            for media in post["media"]:
                caption = ftfy.fix_encoding(_caption(post.get("title") or media.get("title")))
                yield Record(str(media["uri"]), caption, None, f"{path.name} post {number}", root)


def instagram_folders(path: Path) -> list[Path]:
    """The export's media/ is beside content/ in older exports, and beside your_instagram_activity/ in newer ones."""
    top = path.parent.parent if path.parent.parent.name == "your_instagram_activity" else path.parent
    return [top.parent / "media"] if top.name in {"your_instagram_activity", "content"} else []


def _json_items(content: bytes, prefix: str) -> Iterator[Any]:
    """One item at a time, since COCO's and Karpathy's files take gigabytes once parsed whole."""
    return ijson.items(content, prefix, use_float=True)


def _caption(value: Any) -> str:
    return "" if value is None else str(value)


@contextmanager
def _json_layout(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (ijson.JSONError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path} is not valid JSON ({cause}). Download or export it again.") from error
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else "an entry has another shape"
        raise UserError(f"{path} is not a {kind} file: {cause}. Name its kind with --layout.") from error
