"""Counts the vectors of X's conformance suite that the tag and length code passes.

  python benchmarks/twitter_text.py FOLDER

FOLDER holds extract.yml and validate.yml, from `conformance/` in github.com/twitter/twitter-text.
"""

import argparse
import sys
from pathlib import Path

import yaml

from captionzoo.posts import tags
from captionzoo.posts.platforms import PLATFORMS


def without_sigils(find):
    return lambda text: [tag[1:] for tag in find(text)]


EXTRACTORS = {
    "hashtags": without_sigils(tags.hashtags),
    "hashtags_from_astral": without_sigils(tags.hashtags),
    "mentions": without_sigils(tags.mentions),
    "urls": tags.urls,
    "tco_urls_with_params": tags.urls,
}
LENGTHS = "WeightedTweetsWithDiscountedEmojiCounterTest"


def report(name, results):
    wrong = [(text, found, expected) for text, found, expected in results if found != expected]
    print(f"{name}: {len(results) - len(wrong)} of {len(results)}")
    for text, found, expected in wrong:
        print(f"  {text[:100]!r} gave {found}, not {expected}")
    return len(wrong)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    extract, validate = (
        yaml.safe_load((folder / name).read_bytes())["tests"] for name in ("extract.yml", "validate.yml")
    )
    results = {
        name: [(case["text"], find(case["text"]), case["expected"]) for case in extract[name]]
        for name, find in EXTRACTORS.items()
    }
    results[LENGTHS] = [
        (case["text"], PLATFORMS["x"].length(case["text"]), case["expected"]["weightedLength"])
        for case in validate[LENGTHS]
    ]
    return int(sum(report(name, found) for name, found in results.items()) > 0)


if __name__ == "__main__":
    sys.exit(main())
