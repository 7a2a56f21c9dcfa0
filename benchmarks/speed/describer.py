"""The default captioner on a folder of photos, from files to sentences, beside transformers on the same weights.

Both see each photo as one tile, get the same prompt, read it once for three guided beams, and stop at a sentence's end.
Transformers takes the photos as one batch. Its fastest precision is bfloat16 where the CPU has that.
`unguided` is transformers without the guidance, which is less work and gives other captions.
"""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.contest import Entry, late
from benchmarks.speed.corpus import photos
from benchmarks.speed.posts import check_agreement
from benchmarks.speed.training import PRECISIONS, compare
from captionzoo.inference.captioner import Captioner

PHOTOS = 8


def run(data: Path, scratch: Path, sides: Sequence[str] = ()) -> None:
    pictures = [each.path for each in photos(data, "validation")[:PHOTOS]]
    contestants = {
        "captionzoo": late("describer:ours", pictures),
        "transformers": late("pytorch.describer:folder", PRECISIONS[0], pictures, guided=True),
        "unguided": late("pytorch.describer:folder", PRECISIONS[0], pictures, guided=False),
    }
    results = compare("caption-folder", "photos", contestants, sides, seconds=0.1)
    results.pop("unguided", None)
    check_agreement("caption-folder", results)


def ours(pictures: list[Path]) -> Entry:
    captioner = Captioner.load()
    return Entry(lambda: len(captioner.captions(pictures)), lambda: captioner.captions(pictures), 0)
