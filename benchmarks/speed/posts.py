"""The default post, from a line and from a photo, beside transformers and llama.cpp on the same weights.

All sides get the same briefs and prompts, draw eight drafts a round with the same sampling, read the prompt once for
all eight, and go through the same checks. post-drafts is the eight drafts alone, beside llama.cpp, which runs if
`llama-server` is on the PATH.
"""

import itertools
import operator
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.speed.contest import Entry, Result, detail, in_own_process, late, wanted
from benchmarks.speed.corpus import photos
from benchmarks.speed.training import PRECISIONS, compare
from captionzoo.decoding.options import SearchOptions
from captionzoo.inference.chat import DRAFTS
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.maker import PostMaker

LINES = {
    "sincerity": "The allotment stall has rhubarb again",
    "excitement": "Night market returns on 12 May with 40 stalls",
    "competence": "Our boiler service now includes a written report",
    "sophistication": "Silk scarves in three colours, from $80",
    "ruggedness": "Canvas tool rolls are back in stock",
}
PHOTOS = 2
CHECKED_TOKENS = 8
MIN_AGREEMENT = 0.4  # after rounding has flipped one near-tie, the rest of a text differs


def run(data: Path, scratch: Path, only: Sequence[str] = (), sides: Sequence[str] = ()) -> None:
    shown = [each.path for each in photos(data, "validation")[:PHOTOS]]
    works: dict[str, list[Path] | None] = {"post-drafts": None, "post-line": [], "post-photo": shown}
    for work, pictures in works.items():
        if not wanted(work, only):
            continue
        contestants = {"captionzoo": late("posts:ours", pictures)}
        if pictures is None:
            contestants |= llama_cpp(scratch / "writer.gguf")
        else:
            for precision in PRECISIONS:
                contestants[f"transformers-{precision}"] = late("pytorch.writer:posts", precision, pictures)
        check_agreement(work, compare(work, "posts", contestants, sides, seconds=0.1))


def llama_cpp(model: Path) -> dict[str, Callable[[], Entry]]:
    if not shutil.which("llama-server"):
        detail(row="llama.cpp", skipped="There is no llama-server on the PATH.")
        return {}
    in_own_process(late("llama_cpp:convert", model))
    return {"llama.cpp": late("llama_cpp:posts", model)}


def ours(pictures: list[Path] | None) -> Entry:
    maker = PostMaker()
    writer, options = maker.writer, SearchOptions(beams=1, max_length=CHECKED_TOKENS, no_repeat=0)

    def likeliest_start(brief: Brief) -> str:
        model = writer.chat_model.model
        return model.answer(model.subwords.prompt(writer.messages(brief)), options)[0][0]

    return entry(maker, likeliest_start, pictures)


def entry(maker: PostMaker, likeliest_start: Callable[[Brief], str], pictures: list[Path] | None) -> Entry:
    """A turn writes for every brief, with a new seed. Drafts are random, so greedy texts are what must agree."""
    lines = [{"about": about, "voice": voice} for voice, about in LINES.items()]
    briefs = [
        {"picture": picture, "voice": voice} for picture, voice in zip(pictures or [], LINES, strict=False)
    ] or lines
    seeds, descriptions = itertools.count(), []

    def work() -> int:
        if pictures is None:
            return len([maker.writer.write(make_brief(**brief), DRAFTS, next(seeds)) for brief in briefs])
        descriptions[:] = [maker.write(**brief, n=1, seed=next(seeds))[0].description for brief in briefs]
        return len(briefs)

    return Entry(work, lambda: descriptions if pictures else [likeliest_start(make_brief(**each)) for each in lines], 0)


def check_agreement(work: str, results: dict[str, Result]) -> None:
    if not (mine := results.pop("captionzoo", None)):
        return
    for name, result in results.items():
        share = statistics.fmean(map(same_start, mine.answer, result.answer))
        detail(work=work, row=name, same_first_words=share)
        if share < MIN_AGREEMENT:
            raise SystemExit(f"{name} does not do the same work: it writes {result.answer}, and we {mine.answer}.")


def same_start(mine: str, theirs: str) -> float:
    """The share of our words before the first that differs."""
    matches = map(operator.eq, mine.lower().split(), theirs.lower().split())
    return sum(itertools.takewhile(bool, matches)) / len(mine.split())
