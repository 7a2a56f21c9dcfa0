"""Counts the good posts that the guarantees would reject, and prints each with its faults.

python benchmarks/false_alarms.py recipes/corpora/posts/*.tsv
"""

import argparse
import csv
from pathlib import Path

from captionzoo.posts import tags
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.guarantees import faults, finish


def brief_of(row):
    post = row["post"]
    return Brief(
        row["about"],
        row["scene"],
        row["voice"],
        hashtags=tuple(tags.hashtags(post)),
        mentions=tuple(tags.mentions(post)),
        accounts=tuple(tags.mentions(post)),
        urls=tuple(tags.urls(post)),
        entities=tuple(filter(None, row["entities"].split("|"))),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="+", type=Path)
    total = rejected = 0
    for corpus in parser.parse_args().corpora:
        with corpus.open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
                brief = brief_of(row)
                total += 1
                if found := faults(finish(row["post"], brief), brief):
                    rejected += 1
                    print(f"{row['post']}\n    {'; '.join(found)}")
    print(f"{rejected} of {total} rejected ({rejected / total:.1%})")


if __name__ == "__main__":
    main()
