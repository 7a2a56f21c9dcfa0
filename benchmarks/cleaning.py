"""Times `captionzoo prepare --clean social` beside a plain cleaning script, and as the rows grow.

    python benchmarks/cleaning.py instagram_captions.csv

The table needs a caption column of real posts. Each benchmark row joins the start of one post to the end of another,
and no two rows are equal. They share 1,000 tiny pictures, so the time is that of the captions. Memory is the peak sum
over the command and its workers, read from Linux's /proc.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from captionzoo.data_pipeline.cleaning import PRESETS
from captionzoo.data_pipeline.readers import Column, read_table

PICTURES = 1000
SOCIAL = PRESETS["social"]


def distinct_rows(table: Path, count: int) -> list[str]:
    column = {"caption": Column(["caption"], "a column named caption")}
    posts = [row.values["caption"].split(" ") for row in read_table(table, column)]
    chance, rows = random.Random(0), dict[str, None]()
    while len(rows) < count:
        start, end = chance.choice(posts), chance.choice(posts)
        rows[" ".join(start[: len(start) // 2] + end[len(end) // 2 :])] = None
    return chance.sample(list(rows), count)  # shuffled, so that any first part has the same mix


def time_plain_script(captions: list[str]) -> dict[str, Any]:
    """The same steps in the same order, row by row. Loading the models is not counted."""
    import langdetect
    import spacy

    pipeline, seen = spacy.load(SOCIAL.spacy_model), set()
    langdetect.DetectorFactory.seed = 0
    langdetect.detect("load the profiles")
    started = time.perf_counter()
    for caption in captions:
        caption = re.sub(r"https?://\S+|www\.\S+|[@#]\w+", " ", caption)
        caption = re.sub(r"[^\w\s.,:;!?'’\"%&$/-]", " ", caption)
        caption = re.sub(r"\b\w(?: \w){2,}\b", lambda letters: letters[0].replace(" ", ""), caption)
        words = caption.split()
        caption = " ".join(words)
        if not SOCIAL.min_words <= len(words) <= SOCIAL.max_words or caption.lower() in seen:
            continue
        with suppress(langdetect.LangDetectException):
            if langdetect.detect(caption) == "en" and not any(
                entity.label_ in SOCIAL.names for entity in pipeline(caption).ents
            ):
                seen.add(caption.lower())
    return timing("plain script", len(captions), started) | {"kept": len(seen)}


def time_prepare(captions: list[str], folder: Path) -> dict[str, Any]:
    """The whole command, from starting Python to the written report."""
    table = folder / f"{len(captions)}.csv"
    with table.open("w", encoding="utf-8", newline="") as stream:
        pairs = ((f"{index % PICTURES}.png", caption) for index, caption in enumerate(captions))
        csv.writer(stream).writerows([("image", "caption"), *pairs])
    options = ["--out", str(table.with_suffix("")), "--clean", "social", "--json"]
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, "-m", "captionzoo", "prepare", table, *options], stdout=subprocess.PIPE
    ) as run:
        while run.poll() is None:
            peak = max(peak, resident_bytes(run.pid))
            time.sleep(0.25)
        summary = json.loads(run.communicate()[0])
    dropped = summary["dropped"]
    reach_repeats = summary["kept"] + dropped.get("repeat", 0)
    reach_names = reach_repeats + dropped.get("names", 0)
    return timing("captionzoo", len(captions), started) | {
        "peak_megabytes": round(peak / 1e6),
        "reach_language": reach_names + dropped.get("other_language", 0),
        "reach_names": reach_names,
        "reach_repeats": reach_repeats,
        "kept": summary["kept"],
    }


def timing(system: str, rows: int, started: float) -> dict[str, Any]:
    seconds = time.perf_counter() - started
    return {"system": system, "rows": rows, "seconds": round(seconds, 1), "rows_per_second": round(rows / seconds)}


def resident_bytes(process: int) -> int:
    """Of the process and its children."""
    total = 0
    for file in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # it may just have ended
            numbers = dict(re.findall(r"(?m)^(Pid|PPid|VmRSS):\s+(\d+)", file.read_text()))
            if str(process) in {numbers.get("Pid"), numbers.get("PPid")}:
                total += int(numbers.get("VmRSS", 0)) * 1024
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--plain-rows", type=int, default=2000)
    arguments = parser.parse_args()

    captions = distinct_rows(arguments.table, max(arguments.rows))
    print(json.dumps(time_plain_script(captions[: arguments.plain_rows])), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (PICTURES, 8, 8, 3), np.uint8)):
            Image.fromarray(pixels).save(Path(folder, f"{index}.png"))
        for count in arguments.rows:
            print(json.dumps(time_prepare(captions[:count], Path(folder))), flush=True)


if __name__ == "__main__":
    main()
