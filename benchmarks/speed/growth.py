"""Whole commands at Flickr8k's size and at ten times it. Time may grow elevenfold, and training's memory not at all.

Each copy of a photo is turned, mirrored or recoloured, and each caption's words are shuffled, so nothing is a repeat.
The validation split keeps its size, since a run validates 20 times however long it is.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.speed.commands import command, empty_cache
from benchmarks.speed.contest import detail, report
from benchmarks.speed.corpus import Photo, photos, write_photos
from captionzoo.data_pipeline.prepared import SPLITS

COPIES = 10
PICTURES_A_STEP = 64  # in the small preset


def run(data: Path, scratch: Path) -> None:
    with ThreadPoolExecutor() as pool:
        families = list(pool.map(partial(copies, scratch), photos(data, *SPLITS)))
    with empty_cache(scratch):
        usual, large = (measure(scratch, count, families) for count in (1, COPIES))
    for work in usual:
        report(f"growth-{work}", "a-tenth-of-the-data", large[work]["seconds"] / usual[work]["seconds"])
    memory = large["epoch"]["anonymous_megabytes"] / usual["epoch"]["anonymous_megabytes"]
    report("growth-epoch-anonymous-memory", "a-tenth-of-the-data", memory)


def measure(scratch: Path, count: int, families: list[list[Photo]]) -> dict[str, dict[str, float]]:
    (folder := scratch / f"times-{count}").mkdir()
    chosen = [photo for family in families for photo in family[:count]]
    table, prepared = write_photos(folder.with_suffix(".csv"), chosen), folder / "prepared"
    steps = -(-sum(photo.split == "train" for photo in chosen) // PICTURES_A_STEP)
    tests, predictions = [scratch / f"test-{copy}" for copy in range(count)], folder / "predictions.jsonl"
    lines = {
        "prepare": ("prepare", table, "--out", prepared),
        "epoch": (
            "train",
            "perceiver",
            "--data",
            prepared,
            "--out",
            folder / "run",
            "--steps",
            steps,
            "--set",
            "patience=0",
        ),
        "caption": ("caption", *tests, "--run", scratch / "times-1" / "run", "--out", predictions),
        "score": ("score", predictions, "--references", prepared),
    }
    figures = {}
    for work, line in lines.items():
        figures[work] = command(*line)
        detail(work=f"growth-{work}", row=f"times {count}", **figures[work])
    return figures


def copies(scratch: Path, photo: Photo) -> list[Photo]:
    with Image.open(photo.path) as opened:
        picture = opened.convert("RGB")
    recoloured = picture.point(lambda level: 255 - level)
    pictures = [picture, *map(picture.transpose, Image.Transpose), recoloured, recoloured.rotate(180)]
    rng, family = random.Random(photo.path.name), []
    for copy, each in enumerate(pictures[: 1 if photo.split == "validation" else COPIES]):
        path = scratch / f"{photo.split}-{copy}" / f"{copy}-{photo.path.stem}.jpg"
        path.parent.mkdir(exist_ok=True)
        each.save(path)
        captions = [" ".join(rng.sample(words, len(words))) for words in map(str.split, photo.captions)]
        family.append(Photo(path, captions, photo.split))
    return family
