"""WebDataset shards: tar files in which neighbours of one name, such as 07.jpg, 07.txt and 07.json, are a sample."""

import itertools
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers.columns import MissingColumnError
from captionzoo.data_pipeline.readers.table import HEADER_WITHIN_ROWS, Line, Objects, objects
from captionzoo.data_pipeline.readers.text import MAX_TEXT_BYTES
from captionzoo.errors import UserError

_TEXT_SUFFIXES = (".txt", ".text", ".caption", ".json")


def open_shard(path: Path) -> Objects:
    """A sample is a row with the columns `image`, `txt` and, by dotted paths, those of its `json`."""
    if path.suffix.lower() != ".tar":
        raise MissingColumnError(f"{path} is compressed, so its pictures cannot be read in place. Run gunzip on it.")

    def lines() -> Iterator[Line]:
        with path.open("rb") as stream:
            for number, (_, members) in enumerate(itertools.groupby(_members(path, stream), _sample_name), 1):
                yield _sample(path, stream, number, members)

    return objects(path, lines, itertools.islice(lines(), HEADER_WITHIN_ROWS), "sample")


def _members(path: Path, stream: BinaryIO) -> Iterator[tarfile.TarInfo]:
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or memory grows with the shard
                if member.isfile() and not member.name.rpartition("/")[2].startswith("."):
                    yield member
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops at a bad header in silence
                raise tarfile.ReadError("it is cut short")
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole tar file ({error}). Download it again, or move it away.") from error


def _sample_name(member: tarfile.TarInfo) -> tuple[str, str]:
    folder, _, name = member.name.rpartition("/")
    return folder, name.partition(".")[0]


def _sample(path: Path, stream: BinaryIO, number: int, members: Iterator[tarfile.TarInfo]) -> Line:
    sample: dict[str, Any] = {"image": []}
    problem = None
    for member in members:
        field = member.name.rpartition("/")[2].partition(".")[2].lower()
        if is_picture_name(member.name):
            part = f"bytes {member.offset_data} {member.size}"
            sample["image"].append(Packed(path, part, member.name.removeprefix("./")))
        elif member.name.lower().endswith(_TEXT_SUFFIXES):
            stream.seek(member.offset_data)
            try:
                if member.size > MAX_TEXT_BYTES:
                    raise ValueError(f"it is over {MAX_TEXT_BYTES:,} bytes")
                text = stream.read(member.size).decode("utf-8-sig")
                sample[field] = json.loads(text) if field.endswith("json") else text
            except (ValueError, RecursionError) as error:
                problem = f"{member.name} cannot be read ({error})."
    return Line(number, sample, problem)
