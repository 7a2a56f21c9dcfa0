"""From a folder of photos without captions to a small, fast captioner. The default labels them, and a student learns.

    python recipes/distillation.py PHOTOS OUT [SCORED]

OUT gets the labels, which you may correct, and the student's run. The same command resumes. With SCORED, a source that
has real captions, teacher and student are both scored on its test split. docs/captioning.md has the times and scores.
"""

import json
import logging
import sys
import time
from pathlib import Path

import captionzoo
from captionzoo.data_pipeline.pictures import find_pictures
from captionzoo.inference.captioner import DEFAULT_RUN
from captionzoo.inference.search import in_chunks
from captionzoo.progress import ProgressBar

BACKBONE = "google/siglip-base-patch16-224"
TIMED = 16


def label(photos: Path, table: Path) -> None:
    """Each of the teacher's beams becomes a caption, which gives the student more wordings for nothing."""
    teacher = captionzoo.Captioner.load()
    table.touch()
    done = {json.loads(line)["image"] for line in table.read_text("utf-8").splitlines()}
    names = [name for path in find_pictures(photos) if (name := path.relative_to(photos).as_posix()) not in done]
    with ProgressBar(label="Labelling", total=len(names), unit="picture") as bar:
        for chunk in in_chunks(names, teacher.chunk_size):
            pairs = zip(chunk, teacher.candidates(photos / name for name in chunk), strict=True)
            rows = [{"image": name, "caption": each.text} for name, found in pairs for each in found]
            with table.open("a", encoding="utf-8") as file:
                file.write("".join(f"{json.dumps(row)}\n" for row in rows))
            bar.update(len(chunk))


def photos_a_second(run: str | Path, photos: list[Path]) -> float:
    """From files to sentences, once it is loaded."""
    captioner = captionzoo.Captioner.load(run)
    captioner.captions(photos[:2])
    began = time.perf_counter()
    return len(captioner.captions(photos)) / (time.perf_counter() - began)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    photos, out, *scored = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    label(photos, out / "captions.jsonl")
    options = {"settings": {"backbone": BACKBONE}, "reading": {"images": str(photos.resolve())}}
    captionzoo.train("vit-features", out / "captions.jsonl", out / "student", **options)
    for role, run in {"teacher": DEFAULT_RUN, "student": out / "student"}.items():
        figures = captionzoo.evaluate(run, scored[0]) if scored else {}
        print(role, figures | {"photos_a_second": photos_a_second(run, find_pictures(photos)[:TIMED])})
