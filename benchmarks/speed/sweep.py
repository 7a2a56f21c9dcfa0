"""Every model and command, on small and large inputs, with seconds and peak memory. Each figure is one run.

A work is MODEL-train, MODEL-TASK, MODEL-export or a command's name, and a side is cli, python, http or saved-model.
The bundled models and the Perceiver go through every side. The other models are trained for a few steps and then
called from Python; `--sides "*"` gives them every side too. Python comes first, and builds the programs.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from PIL import Image

import captionzoo
from benchmarks.speed import interfaces
from benchmarks.speed.commands import command, empty_cache
from benchmarks.speed.contest import detail, in_own_process, peak_megabytes, wanted
from benchmarks.speed.corpus import Photo, photos, spread, write_photos, write_table
from benchmarks.speed.text_models import MEMES
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.prepared import SPLITS
from captionzoo.data_pipeline.readers.labelled import read_labelled
from captionzoo.zoo.registry import ARCHITECTURES

POSTS = MEMES.with_name("posts") / "food.tsv"
CAMERA_SIZE, CAMERA_EVERY = (4000, 3000), 25
# Items in the large input, and training steps. Slow models get fewer, so that no row takes long.
MODELS = {
    "perceiver": (200, 20),
    "vit-features": (200, 20),
    "cnn-lstm": (200, 20),
    "text-cnn": (2000, 20),
    "bilstm": (2000, 20),
    "frozen-encoder": (200, 20),
    "bert": (200, 2),
    "gru-attention": (20, 20),
    "flan-t5": (2, 1),
    "smollm": (2, 1),
}
BUNDLED = {"bundled-smolvlm": 50, "bundled-caption": 50, "bundled-emotion": 2000, "bundled-meme": 20, "bundled-post": 4}
SMALL_TABLE = 100  # photos; and three times as many sentences


def run(data: Path, scratch: Path, emotion: Path, only: Sequence[str] = (), sides: Sequence[str] = ()) -> None:
    sweep = Sweep(scratch, photos(data, *SPLITS), emotion, only, sides)
    with empty_cache(scratch):
        for model in [*MODELS, *BUNDLED]:
            sweep.model(model)
        for chosen in (sweep.few_photos, sweep.photos):
            sweep.commands(chosen)
        if wanted("post-photo", only):
            sweep.cli("post-photo", 1, "post", as_from_a_camera(sweep.photos[0].path, scratch), "--voice", "sincerity")


@dataclass
class Sweep:
    scratch: Path
    photos: list[Photo]
    emotion: Path
    only: Sequence[str]
    sides: Sequence[str]

    def __post_init__(self) -> None:
        self.sentences = read_labelled(self.emotion)
        self.few_photos = spread(self.photos, SMALL_TABLE)
        few_sentences = [example[:2] for example in spread(self.sentences, 3 * SMALL_TABLE)]
        self.tables = {
            "caption": write_photos(self.scratch / "few.csv", self.few_photos),
            "emotion": write_table(self.scratch / "labelled.csv", ("text", "label"), few_sentences),
            "meme": MEMES,
            "post": POSTS,
        }

    def model(self, name: str) -> None:
        task = (Run.find(name).architecture if name in BUNDLED else ARCHITECTURES[name]).task
        work = name if name in BUNDLED else f"{name}-{task}"
        if name in MODELS and wanted(f"{name}-train", self.only):
            self.trained(name)
        if not wanted(work, self.only):
            return
        run, count = (
            (Run.find(name).folder, BUNDLED[name]) if name in BUNDLED else (self.trained(name), MODELS[name][0])
        )
        items, folder = self.items(task, count), self.scratch / work
        folder.mkdir()
        sides = self.sides or (["*"] if name in (*BUNDLED, "perceiver") else ["python"])
        for side, load in interfaces.LOADERS.items():
            if not wanted(side, sides) or (side, task) == ("http", "emotion"):  # which has no route
                continue
            if side == "saved-model":
                self.cli(f"{name}-export", 1, "export", run, "--out", folder / "export")
            figures = in_own_process(interfaces.calls, partial(load, task, run, folder), items)
            detail(work=work, row=side, items=count, **figures)
        if wanted("cli", sides):
            for chosen in (items[:1], items):
                self.cli(work, len(chosen), *interfaces.command_line(task, run, folder, chosen))

    def commands(self, chosen: list[Photo]) -> None:
        (folder := self.scratch / str(len(chosen))).mkdir()
        table, prepared, page = write_photos(folder / "captions.csv", chosen), folder / "prepared", folder / "runs.html"
        tests = [(photo.path, photo.captions[0]) for photo in chosen if photo.split == "test"]
        if wanted("prepare", self.only):
            self.both("prepare", len(chosen), [table, "--out", prepared], table, folder / "prepared-again")
        source = prepared if prepared.exists() else table
        if wanted("score", self.only):
            guesses = write_table(folder / "guesses.csv", ("image", "caption"), tests)
            self.both("score", len(tests), [guesses, "--references", source], guesses, source)
        if wanted("evaluate", self.only):
            run = self.trained("perceiver")
            self.both("evaluate", len(tests), [run, "--data", source], run, source)
        if wanted("compare", self.only):
            runs = [self.trained("perceiver"), self.trained("cnn-lstm")]
            self.both("compare", len(tests), [*runs, "--out", page, "--data", source], runs, page, source)
        if wanted("brand", self.only):
            posts = [example[:1] for example in spread(self.sentences, len(chosen))]
            self.cli("brand", len(posts), "brand", write_table(folder / "posts.csv", ["text"], posts))

    def cli(self, work: str, count: int, *line: object) -> None:
        detail(work=work, row="cli", items=count, **command(*line))

    def both(self, name: str, count: int, line: list[object], *arguments: object) -> None:
        if wanted("cli", self.sides):
            self.cli(name, count, name, *line)
        if self.sides and wanted("python", self.sides):
            detail(work=name, row="python", items=count, **in_own_process(call, name, *arguments))

    def trained(self, name: str) -> Path:
        run, task, steps = self.scratch / name, ARCHITECTURES[name].task, MODELS[name][1]
        if not run.exists():
            options = ["--preset", "tiny", "--set", "held_out=0.01"] if task == "post" else ["--set", "buckets=1"]
            figures = command("train", name, "--data", self.tables[task], "--out", run, "--steps", steps, *options)
            detail(work=f"{name}-train", row="cli", steps=steps, **figures)
        return run

    def items(self, task: str, count: int) -> list[Any]:
        if task != "caption":
            short = [example.text for example in self.sentences if task == "emotion" or 20 < len(example.text) < 120]
            return spread(short, count)
        numbered = enumerate(spread(self.photos, count), 1)
        return [
            photo.path if number % CAMERA_EVERY else as_from_a_camera(photo.path, self.scratch)
            for number, photo in numbered
        ]


def call(name: str, *arguments: object) -> dict[str, float]:
    began = time.perf_counter()
    getattr(captionzoo, name)(*arguments)
    return {"seconds": time.perf_counter() - began, "peak_megabytes": peak_megabytes()}


@cache
def as_from_a_camera(photo: Path, folder: Path) -> Path:
    """12 megapixels, with grain, so that the file is megabytes long."""
    with Image.open(photo) as picture:
        grain = Image.effect_noise(CAMERA_SIZE, 40).convert("RGB")
        Image.blend(picture.convert("RGB").resize(CAMERA_SIZE), grain, 0.1).save(folder / photo.name, quality=92)
    return folder / photo.name
