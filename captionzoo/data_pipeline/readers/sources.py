"""Works out what a file or folder holds, and reads it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.data_pipeline.prepared import REPEATS, is_prepared
from captionzoo.data_pipeline.readers import layouts
from captionzoo.data_pipeline.readers.columns import MissingColumnError
from captionzoo.data_pipeline.readers.pair_tables import read_pairs_table
from captionzoo.data_pipeline.readers.records import ReadOptions, Record
from captionzoo.data_pipeline.readers.sidecars import is_text_name, pair_texts, read_sidecars, relative_names
from captionzoo.data_pipeline.readers.tables import SHARD_SUFFIXES, TABLE_SUFFIXES, series_of
from captionzoo.data_pipeline.readers.text import NotTextError, within_limit
from captionzoo.data_pipeline.splits import split_in_name
from captionzoo.errors import UserError, unknown_name

SNIFFED_BYTES = 65_536
MAX_CAPTION_FILES_TRIED = 200


class Layout(NamedTuple):
    """One way to lay out pictures and captions."""

    read: Callable[[Path, ReadOptions], Iterator[Record]]
    # Folders that the layout itself, never a path inside a file, puts its pictures in.
    picture_folders: Callable[[Path], list[Path]] = lambda path: []


LAYOUTS = {
    "table": Layout(read_pairs_table),
    "coco": Layout(layouts.read_coco, layouts.coco_folders),
    "karpathy": Layout(layouts.read_karpathy),
    "flickr": Layout(layouts.read_flickr, layouts.flickr_folders),
    "lines": Layout(layouts.read_id_lines, layouts.flickr_folders),
    "instagram": Layout(layouts.read_instagram_export, layouts.instagram_folders),
    "sidecar": Layout(read_sidecars),
}


@dataclass(frozen=True)
class Source:
    """The files that hold the captions, and how to read them."""

    layout: str
    folder: Path  # the one that the user named, or the named file's
    files: list[Path]
    options: ReadOptions

    @property
    def description(self) -> str:
        """The first few files."""
        names = [file.relative_to(self.folder.parent).as_posix() for file in self.files]
        return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")

    @property
    def picture_folders(self) -> list[Path]:
        """Where the layout keeps its pictures."""
        return [folder for file in self.files for folder in LAYOUTS[self.layout].picture_folders(file)]

    def records(self) -> Iterator[Record]:
        """Where there are several files, a name such as val.csv or test/metadata.jsonl gives its rows' split."""
        options = self.options
        for file in self.files:
            within = file.relative_to(self.folder)
            named_split = split_in_name(within.as_posix()) if len(self.files) > 1 else None
            prefix = f"{within.parent.as_posix()}/" if within.parent.name else ""
            for record in LAYOUTS[self.layout].read(file, options):
                record.split = None if options.ignore_splits else record.split or named_split
                record.place = prefix + record.place
                yield record
            options = replace(options, quiet=True)


def read_records(source: str | os.PathLike, **options: Any) -> Iterator[Record]:
    """Reads captions as written, whether or not their pictures are there. `options` are those of `ReadOptions`."""
    return find_source(source, ReadOptions(**options)).records()


def find_source(source: str | os.PathLike, options: ReadOptions) -> Source:
    """A prepared folder is a source too, of the captions that it kept and their repeats."""
    path = Path(os.path.abspath(source))  # noqa: PTH100 (resolving a linked file would leave its pictures behind)
    if options.layout and options.layout not in LAYOUTS:
        raise unknown_name("--layout", options.layout, LAYOUTS)
    if not path.exists():
        raise UserError(f"There is no file or folder {source}.")
    if is_prepared(path):
        files = [path / "records.jsonl", *(file for file in path.glob(REPEATS) if file.stat().st_size)]
        return Source("table", path, files, replace(options, captions="whole", quiet=True))
    if not path.is_dir():
        if options.layout == "sidecar":
            raise UserError(f"--layout sidecar reads a folder, and {source} is a file.")
        return Source(options.layout or layout_of(path, options), path.parent, [path], options)
    return _source_in(path, options)


def layout_of(file: Path, options: ReadOptions) -> str:
    """Any file that is of no other layout is a table."""
    suffix = file.suffix.lower()
    with file.open("rb") as stream:
        head = stream.read(SNIFFED_BYTES).replace(b"\0", b"").lstrip(b"\xff\xfe")  # also fits UTF-16
    text = head.decode("utf-8-sig", "replace").lstrip()
    if suffix != ".json":
        lines = [line for line in text.splitlines()[:20] if line.strip()]
        if any(map(layouts.FLICKR_LINE.match, lines[:5])):
            return "flickr"
        may_be_lines = suffix in (".txt", ".token", "") and not (options.image_column or options.caption_column)
        return "lines" if may_be_lines and layouts.are_id_lines(lines) else "table"
    if re.fullmatch(r"posts_\d+", file.stem) and '"media"' in text:
        return "instagram"
    if not text.startswith("{") or not re.search(r'"(images|annotations)"\s*:\s*\[\s*\{', text):
        return "table"
    if all(f'"{key}"' in text for key in ("sentences", "filename", "raw")):
        return "karpathy"
    content = within_limit(file).read_bytes().replace(b"\0", b"")
    return "coco" if all(key in content for key in (b'"images"', b'"annotations"', b'"image_id"')) else "table"


def _source_in(folder: Path, options: ReadOptions) -> Source:
    sidecars = Source("sidecar", folder, [folder], options)
    if options.layout == "sidecar":
        return sidecars
    names = relative_names(folder)
    pairs = pair_texts(names)
    texts = set(pairs.values()) - {None}
    stems = {name.rpartition(".")[0] for name in pairs}  # cat.json beside cat.jpg describes that picture only
    series = defaultdict[str, list[Path]](list)
    for name in sorted(names, key=lambda name: (is_text_name(name), name.count("/"))):
        if name not in texts and name.rpartition(".")[0] not in stems and _may_hold_captions(name):
            series[series_of(name)].append(folder / name)
    found, misses = _caption_files(list(series.values())[:MAX_CAPTION_FILES_TRIED], options, bool(pairs), bool(texts))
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


def _caption_files(
    candidates: list[list[Path]], options: ReadOptions, has_pictures: bool, has_sidecars: bool
) -> tuple[dict[Path, str], list[UserError]]:
    """The likeliest files that hold captions, with their layouts, and what each other table lacks."""

    def rank(file: Path, layout: str) -> int:
        """Shards come with a Parquet list of their samples, and loose pictures with a backup or a converted table."""
        if file.name.lower().endswith(SHARD_SUFFIXES):
            return 3 if has_pictures else 0
        return 2 if layout == "lines" or file.suffix.lower() == ".parquet" else 1

    ranked = defaultdict[int, list[tuple[list[Path], str]]](list)
    for files in candidates:
        layout = "lines" if options.layout == "lines" and is_text_name(files[0].name) else layout_of(files[0], options)
        if options.layout in {None, layout} and (rank(files[0], layout) == 1 or not has_sidecars or options.layout):
            ranked[rank(files[0], layout)].append((files, layout))
    found, misses = dict[Path, str](), list[UserError]()
    for _, peers in sorted(ranked.items()):
        for files, layout in peers:
            try:
                if layout == "table":
                    next(read_pairs_table(files[0], replace(options, quiet=True)), None)
                found |= dict.fromkeys(files, layout)
            except (MissingColumnError, NotTextError) as miss:
                if not is_text_name(files[0].name):
                    misses.append(miss)
        if found:
            break
    return found, misses


def _one_source(folder: Path, found: dict[Path, str], options: ReadOptions) -> Source:
    """Several files make one source only where they are plainly parts of a whole."""
    files = sorted(found)
    names = [file.relative_to(folder).as_posix() for file in files]
    layout = found[files[0]]
    splits = [split_in_name(name) for name in names]
    are_parts = (
        len(set(map(series_of, names))) == 1
        or layout == "instagram"
        or (all(file.stem == "metadata" for file in files) and len({file.parent for file in files}) == len(files))
        or (None not in splits and len(set(splits)) == len(splits))
    )
    if len(set(found.values())) > 1 or not are_parts:
        raise UserError(f"{folder} holds several caption files: {', '.join(names[:8])}. Name the one to read.")
    return Source(layout, folder, files, options)


def _may_hold_captions(name: str) -> bool:
    skipped = r"(?i)\.lemma\.token|(_UTC|instances_|person_keypoints_|image_info_)[^/]*$|\d_stats\.json$"
    return name.lower().endswith((*TABLE_SUFFIXES, *SHARD_SUFFIXES, ".token")) and not re.search(skipped, name)
