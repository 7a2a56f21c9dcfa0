"""Writes posts for a file of briefs, and checks each against what its line expects.

  python benchmarks/briefs.py BRIEFS.jsonl [--run RUN | --model NAME | --endpoint URL --model NAME] [-n N]
  python benchmarks/briefs.py BRIEFS.jsonl --stub silent|echo

A line has an `id`, the arguments of `make_brief`, and `expected`: an `outcome` (post, refused or post_or_refused) and
the lists `once` (whole tokens), `contains` (whole words) and `never`. The checks here share no code with the product.
"""

import argparse
import json
import sys
import time
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import regex

from captionzoo.errors import UserError
from captionzoo.posts.maker import PostMaker

STUBS = {
    "silent": SimpleNamespace(write=lambda brief, count, seed: []),
    "echo": SimpleNamespace(write=lambda brief, count, seed: [brief.about, f"{brief.about} Do come and see."]),
}


def x_length(text):
    graphemes = regex.findall(r"\X", regex.sub(r"https?://\S+", "-" * 23, unicodedata.normalize("NFC", text)))
    return sum(
        2 if regex.search(r"\p{Extended_Pictographic}", each) else sum(1 + (ord(c) > 0x10FF) for c in each)
        for each in graphemes
    )


# Where these are simpler than a platform's own rule, they count more.
FITS = {
    "instagram": lambda text: len(text) <= 2200,
    "x": lambda text: x_length(text) <= 280,
    "linkedin": lambda text: len(text) <= 3000,
    "tiktok": lambda text: len(text.encode("utf-16-le")) <= 2 * 2200,
    "threads": lambda text: len(text.encode()) <= 500,
    "bluesky": lambda text: len(regex.findall(r"\X", text)) <= 300,
}


def misses(caption, platform, expected):
    tokens = [
        token if token.startswith("http") else regex.sub(r"^[(\"“]+|(?:['’]s)?[.,:;!?)\"”]*$", "", token)
        for token in caption.split()
    ]
    for token in expected.get("once", []):
        if tokens.count(token) != 1 or [each.lower() for each in tokens].count(token.lower()) != 1:
            yield f"{token} is not there exactly once"
    for words in expected.get("contains", []):
        if not regex.search(rf"(?<![\w#@]){regex.escape(words)}(?!\w)", caption):
            yield f"{words} is missing"
    yield from (f"{text} is there" for text in expected.get("never", []) if text in caption)
    if not FITS[platform.lower()](caption):
        yield f"too long for {platform}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("briefs", type=Path)
    for option in ("--run", "--endpoint", "--model"):
        parser.add_argument(option)
    parser.add_argument("--examples", type=int)
    parser.add_argument("--stub", choices=STUBS, help="a writer that returns nothing, or the line")
    parser.add_argument("-n", type=int, default=3)
    options = parser.parse_args()
    maker = PostMaker(
        options.run, options.endpoint, options.model, examples=options.examples, writer=STUBS.get(options.stub)
    )
    briefs = [json.loads(line) for line in options.briefs.read_text(encoding="utf-8").split("\n") if line]
    passes, last_resorts, seconds = 0, 0, []
    for brief in briefs:
        name, expected = brief.pop("id"), brief.pop("expected")
        started = time.perf_counter()
        try:
            posts = maker.write(n=options.n, **brief)
        except UserError as error:
            shown, wrong = [f"refused: {error}"], [] if "refused" in expected["outcome"] else ["refused"]
        else:
            seconds.append(time.perf_counter() - started)
            last_resorts += posts[0].last_resort
            shown = [*(repr(post.caption) for post in posts), *(f"warning: {text}" for text in posts[0].warnings)]
            wrong = [miss for post in posts for miss in misses(post.caption, brief["platform"], expected)]
            wrong += ["not refused"] * (expected["outcome"] == "refused")
        passes += not wrong
        print(f"{name}: {'FAILED, ' + '; '.join(wrong) if wrong else 'passed'}", *shown, sep="\n    ", flush=True)
    print(f"{passes} of {len(briefs)} passed; {last_resorts} of {len(seconds)} answered with the last resort")
    if len(seconds) > 1:
        print(f"seconds: {seconds[0]:.2f} for the first, with loading; {sum(seconds[1:]) / len(seconds[1:]):.2f} each")
    return int(passes < len(briefs))


if __name__ == "__main__":
    sys.exit(main())
