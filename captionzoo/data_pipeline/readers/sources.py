"""Works out what a file or folder holds, and reads it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.data_pipeline.prepared import is_prepared
from captionzoo.data_pipeline.readers import layouts
from captionzoo.data_pipeline.readers.columns import MissingColumnError
from captionzoo.data_pipeline.readers.records import ReadOptions, Record, split_in_name
from captionzoo.data_pipeline.readers.sidecars import is_text_name, pair_texts, read_sidecars, relative_names
from captionzoo.data_pipeline.readers.tables import TABLE_SUFFIXES
from captionzoo.data_pipeline.readers.text import NotTextError
from captionzoo.errors import UserError, unknown_name

SNIFFED_BYTES = 65_536
MAX_CAPTION_FILES_TRIED = 200


class Layout(NamedTuple):
    read: Callable[[Path, ReadOptions], Iterator[Record]]
    # Folders that the layout itself, never a path inside a file, puts its pictures in.
    picture_folders: Callable[[Path], list[Path]] = lambda path: []


LAYOUTS = {
    "table": Layout(layouts.read_pairs_table),
    "coco": Layout(layouts.read_coco, layouts.coco_folders),
    "karpathy": Layout(layouts.read_karpathy),
    "flickr": Layout(layouts.read_flickr, layouts.flickr_folders),
    "instagram": Layout(layouts.read_instagram_export, layouts.instagram_folders),
    "sidecar": Layout(read_sidecars),
}


@dataclass(frozen=True)
class Source:
    layout: str
    folder: Path  # the one that the user named, or the named file's
    files: list[Path]
    options: ReadOptions

    @property
    def description(self) -> str:
        return ", ".join(file.relative_to(self.folder.parent).as_posix() for file in self.files)

    @property
    def picture_folders(self) -> list[Path]:
        return [folder for file in self.files for folder in LAYOUTS[self.layout].picture_folders(file)]

    def records(self) -> Iterator[Record]:
        """Where there are several files, a name such as val.csv or test/metadata.jsonl gives its rows' split."""
        for file in self.files:
            within = file.relative_to(self.folder)
            named_split = split_in_name(within.as_posix()) if len(self.files) > 1 else None
            prefix = f"{within.parent.as_posix()}/" if within.parent.name else ""
            for record in LAYOUTS[self.layout].read(file, self.options):
                record.split = None if self.options.ignore_splits else record.split or named_split
                record.place = prefix + record.place
                yield record


def read_records(source: str | os.PathLike, **options: Any) -> Iterator[Record]:
    """Reads captions as written, whether or not their pictures are there. `options` are those of `ReadOptions`."""
    return find_source(source, ReadOptions(**options)).records()


def find_source(source: str | os.PathLike, options: ReadOptions) -> Source:
    path = Path(os.path.abspath(source))  # noqa: PTH100 (resolving a linked file would leave its pictures behind)
    if options.layout and options.layout not in LAYOUTS:
        raise unknown_name("--layout", options.layout, LAYOUTS)
    if not path.exists():
        raise UserError(f"There is no file or folder {source}.")
    if is_prepared(path):
        return Source("table", path, [path / "records.jsonl"], options)
    if not path.is_dir():
        if options.layout == "sidecar":
            raise UserError(f"--layout sidecar reads a folder, and {source} is a file.")
        return Source(options.layout or _layout_of(path), path.parent, [path], options)
    return _source_in(path, options)


def _source_in(folder: Path, options: ReadOptions) -> Source:
    sidecars = Source("sidecar", folder, [folder], options)
    if options.layout == "sidecar":
        return sidecars
    names = relative_names(folder)
    pairs = pair_texts(names)
    texts = set(pairs.values()) - {None}
    stems = {name.rpartition(".")[0] for name in pairs}  # cat.json beside cat.jpg describes that picture only
    candidates = [
        name
        for name in names
        if name not in texts and name.rpartition(".")[0] not in stems and _may_hold_captions(name)
    ]
    candidates.sort(key=lambda name: (is_text_name(name), name.count("/")))
    found, misses = _caption_files([folder / name for name in candidates[:MAX_CAPTION_FILES_TRIED]], options)
    if found and texts and not options.layout:
        raise UserError(
            f"{folder} holds both {next(iter(found)).name} and text files beside the pictures. Name that file as the "
            "source, or pass --layout sidecar."
        )
    if found:
        return _one_source(folder, found, options)
    if misses and not texts:
        raise misses[0]
    if texts or (not pairs and any(map(is_text_name, names))):
        return sidecars
    raise UserError(
        f"{folder} holds {len(pairs):,} pictures and no captions. Name the caption file instead, with --images "
        "for the pictures' folder, or put a .txt file beside each picture."
    )


def _caption_files(files: list[Path], options: ReadOptions) -> tuple[dict[Path, str], list[UserError]]:
    """The files that hold captions, with their layouts, and what each other table lacks."""
    found, misses = {}, list[UserError]()
    for file in files:
        layout = _layout_of(file)
        try:
            if layout == "table":
                next(layouts.read_pairs_table(file, options), None)
            if options.layout in {None, layout}:
                found[file] = layout
        except (MissingColumnError, NotTextError) as miss:
            if not is_text_name(file.name):
                misses.append(miss)
    return found, misses


def _one_source(folder: Path, found: dict[Path, str], options: ReadOptions) -> Source:
    """Several files make one source only where they are plainly parts of a whole."""
    files = sorted(found)
    names = [file.relative_to(folder).as_posix() for file in files]
    layout = found[files[0]]
    splits = [split_in_name(name) for name in names]
    are_parts = (
        len(files) == 1
        or layout == "instagram"
        or (all(file.stem == "metadata" for file in files) and len({file.parent for file in files}) == len(files))
        or (None not in splits and len(set(splits)) == len(splits))
    )
    if len(set(found.values())) > 1 or not are_parts:
        raise UserError(f"{folder} holds several caption files: {', '.join(names[:8])}. Name the one to read.")
    return Source(layout, folder, files, options)


def _may_hold_captions(name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    skipped = r"(?i)\.lemma\.token|(_UTC|instances_|person_keypoints_|image_info_)[^/]*$"
    return (suffix in TABLE_SUFFIXES or suffix == ".token") and not re.search(skipped, name)


def _layout_of(file: Path) -> str:
    with file.open("rb") as stream:
        head = stream.read(SNIFFED_BYTES).replace(b"\0", b"").decode("ascii", "ignore").lstrip()  # also fits UTF-16
    if file.suffix.lower() != ".json":
        return "flickr" if any(map(layouts.FLICKR_LINE.match, head.splitlines()[:5])) else "table"
    if re.fullmatch(r"posts_\d+", file.stem) and '"media"' in head:
        return "instagram"
    if head.startswith("{") and re.search(r'"(images|annotations)"\s*:\s*\[\s*\{', head):
        return "karpathy" if '"sentences"' in head else "coco"
    return "table"
