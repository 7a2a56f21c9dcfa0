"""Reads Flickr8k from Parquet and from shards, beside `datasets` and `webdataset`. Needs Linux and the `peers` extra.

    python benchmarks/packed_sources.py FLICKR8K [--pictures N]

The peers write the files. Each figure is one fresh process with no workers, timed after its imports. "read" is every
caption, and every picture decoded and resized to 96 px. `prepare` also cleans, finds copies, tokenizes and writes.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIZE = 96
PICTURES_PER_SHARD = 1000


def write_sources(flickr: Path, folder: Path, count: int) -> None:
    """`folder`/parquet and `folder`/shards, each with the first `count` pictures of the official splits."""
    import datasets
    import webdataset

    from captionzoo.data_pipeline.pictures import find_pictures
    from captionzoo.data_pipeline.readers import read_records

    paths = {path.name: path for path in find_pictures(flickr)}
    rows: dict[str, dict[str, Any]] = {}
    for record in read_records(flickr):
        if not record.problem and (record.image in rows or len(rows) < count):
            picture = {"bytes": paths[record.image].read_bytes(), "path": record.image}
            row = rows.setdefault(record.image, {"image": picture, "captions": [], "split": record.split})
            row["captions"].append(record.caption)

    datasets.disable_progress_bars()
    table = datasets.Dataset.from_list(list(rows.values())).cast_column("image", datasets.Image())
    table.to_parquet(folder / "parquet" / "flickr8k.parquet")
    (folder / "shards").mkdir()
    with webdataset.ShardWriter(str(folder / "shards" / "%05d.tar"), PICTURES_PER_SHARD, verbose=0) as shards:
        for name, row in rows.items():
            sample = {"jpg": row["image"]["bytes"], "txt": "\n".join(row["captions"]), "json": {"split": row["split"]}}
            shards.write({"__key__": Path(name).stem, **sample})


def resized(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR))


def peer(source: Path) -> Callable[[], int]:
    if source.name == "parquet":
        import datasets

        def pictures() -> Iterator[Image.Image]:
            rows = datasets.IterableDataset.from_parquet(list(map(str, source.iterdir())))
            return (row["image"] for row in rows)
    else:
        import webdataset

        def pictures() -> Iterator[Image.Image]:
            samples = webdataset.WebDataset(sorted(map(str, source.iterdir())), shardshuffle=False).decode("pil")
            return (sample["jpg"] for sample in samples)

    return lambda: sum(resized(picture).shape[0] == SIZE for picture in pictures())


def read(source: Path) -> Callable[[], int]:
    import pyarrow.parquet  # noqa: F401  (as `datasets` has it loaded)

    from captionzoo.data_pipeline.pictures import load_square
    from captionzoo.data_pipeline.readers import read_records

    def pictures() -> Iterator[Any]:
        return (path for path, _ in groupby(record.path for record in read_records(source)))

    return lambda: sum(load_square(picture, SIZE).shape[0] == SIZE for picture in pictures())


def prepare(source: Path) -> Callable[[], int]:
    from captionzoo.data_pipeline.preparing.prepare import prepare

    def run() -> int:
        splits = prepare(source, f"{source}-prepared", picture_size=SIZE, workers=0).manifest["splits"]
        return sum(split["pictures"] for split in splits.values())

    return run


def measured(step: str, source: Path) -> dict[str, float]:
    line = [sys.executable, __file__, str(source), "--step", step]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def records(prepared: Path) -> list[tuple[str, str, str]]:
    rows = map(json.loads, (prepared / "records.jsonl").read_bytes().splitlines())
    return [(Path(row["image"]).name, row["caption"], row["split"]) for row in rows]


def compare(flickr: Path, count: int, scratch: Path) -> None:
    whole, tenth = scratch / "whole", scratch / "tenth"
    write_sources(flickr, whole, count)
    write_sources(flickr, tenth, count // 10)
    (scratch / "folder").symlink_to(flickr.resolve())
    measured("prepare", scratch / "folder")
    expected = records(scratch / "folder-prepared")
    print(f"folder: {len(expected):,} records")
    for kind, library in {"parquet": "datasets", "shards": "webdataset"}.items():
        theirs, ours, large = (measured(step, whole / kind) for step in ("peer", "read", "prepare"))
        small = measured("prepare", tenth / kind)
        found = records(whole / f"{kind}-prepared")
        same = sum(mine == theirs for mine, theirs in zip(found, expected, strict=False))
        print(f"{kind}: {ours['pictures']:,} pictures; {same:,} of its {len(found):,} records are the folder's")
        for name, figures in {f"read, {library}": theirs, "read, ours": ours, "prepare": large}.items():
            rate, ratio = figures["pictures"] / figures["seconds"], theirs["seconds"] / figures["seconds"]
            print(f"  {name:<18}{rate:8,.0f} pictures/s  {ratio:.2f}x  {figures['peak_mb']:,.0f} MB")
        print(
            f"  ten times the rows: {large['seconds'] / small['seconds']:.1f} times as long, "
            f"{small['peak_mb']:,.0f} to {large['peak_mb']:,.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flickr", type=Path, metavar="FLICKR8K")
    parser.add_argument("--pictures", type=int, default=8000, metavar="N")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.step:
        with tempfile.TemporaryDirectory() as scratch:
            return compare(arguments.flickr, arguments.pictures, Path(scratch))
    run = STEPS[arguments.step](arguments.flickr)
    start = time.perf_counter()
    pictures = run()
    seconds = time.perf_counter() - start
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])  # type: ignore[index]
    return print(json.dumps({"pictures": pictures, "seconds": seconds, "peak_mb": peak_kb / 1000}))


STEPS = {"peer": peer, "read": read, "prepare": prepare}

if __name__ == "__main__":
    main()
