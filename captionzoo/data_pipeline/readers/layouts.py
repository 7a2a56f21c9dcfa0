"""One reader for each kind of caption file that is no table."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ftfy
import ijson

from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers.records import SPLIT_MEND, ReadOptions, Record
from captionzoo.data_pipeline.readers.text import read_lines, read_text
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.data_pipeline.splits import split_in_name, split_named
from captionzoo.errors import UserError

FLICKR_PICTURE_FOLDERS = ("Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images", "flickr30k_images")
FLICKR_LINE = re.compile(r"([^\t,;]+\.\w+)#\d+[\t ](.*)")
_ID_LINE = re.compile(r"\s*(\S+?)(?:#\d+)?\s(.*)")
_SET_ASIDE = ("is_rejected", "is_precanned")  # VizWiz's flags for spam, and for its stock sentence on a poor picture


def read_flickr(path: Path, options: ReadOptions) -> Iterator[Record]:
    """Lines of `name.jpg#0<tab>caption`."""
    return _read_lines(path, options, FLICKR_LINE, "name.jpg#0, a tab and the caption")


def read_id_lines(path: Path, options: ReadOptions) -> Iterator[Record]:
    """Lines of a picture's name or id, a space and a caption."""
    return _read_lines(path, options, _ID_LINE, "an id, a space and the caption")


def are_id_lines(lines: list[str]) -> bool:
    """Whether a file's first lines look so, and not like a table, a numbered list or prose."""

    def fits(line: str) -> bool:
        name, *rest = line.split(maxsplit=1)
        caption = "".join(rest).strip()
        is_id = is_picture_name(name) or (len(lines) > 1 and re.search(r"\d", name))
        is_cells = "\t" in caption or (is_picture_name(name) and "\t" in line) or re.search(r"\.\w{3,4}[,;|]", caption)
        return bool(is_id and re.fullmatch(r"[-\w./\\#:]*\w", name) and not is_cells)

    return all(map(fits, lines)) and any(re.search(r"\s.*[^\W\d]{2}", line) for line in lines)


def _read_lines(path: Path, options: ReadOptions, pattern: re.Pattern[str], expected: str) -> Iterator[Record]:
    """Lists of names beside the file give the splits."""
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
        if match := pattern.match(line.rstrip("\n") + " "):
            split = split_of.get(match[1].split(".")[0])
            problem = Problem("not_in_official_splits") if lists_training and not split else None
            yield Record(match[1], match[2].strip(), split, place, folder, problem=problem)
        elif line.strip():
            yield Record(
                "", line.strip(), None, place, folder, problem=Problem("malformed_row", f"expected {expected}.")
            )


def flickr_folders(path: Path) -> list[Path]:
    """The archives unpack the pictures beside the folder of texts."""
    return [folder for name in FLICKR_PICTURE_FOLDERS if (folder := path.parent.parent / name).is_dir()]


def read_coco(path: Path, options: ReadOptions) -> Iterator[Record]:
    """`annotations` joined to `images` by their ids."""
    folder = next(iter(coco_folders(path)), path.parent)
    content = read_text(path, options.encoding).encode()
    with _json_layout(path, "COCO caption"):
        names = {str(image["id"]): image.get("file_name") for image in _json_items(content, "images.item")}
        for number, annotation in enumerate(_json_items(content, "annotations.item"), 1):
            image_id = str(annotation["image_id"])
            problem = None if image_id in names else Problem("missing_picture", f'"images" has no id {image_id}.')
            if flag := next(filter(annotation.get, _SET_ASIDE), None):
                problem = Problem("set_aside", f"it is marked {flag}.")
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
    """`images`, each with its split and its sentences."""
    content = read_text(path, options.encoding).encode()
    with _json_layout(path, "Karpathy split"):
        for number, image in enumerate(_json_items(content, "images.item"), 1):
            place = f"{path.name} image {number}"
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            split = None if options.ignore_splits else split_named(image.get("split", ""), place, SPLIT_MEND)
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
