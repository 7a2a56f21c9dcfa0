"""Counts the bad drafts that the checks catch and the good ones that they reject, and prints each mistake.

python benchmarks/meaning.py

meaning_drafts.tsv is model-written and model-labelled, by a model that saw neither the checks nor their training data.
Fit and tune nothing on it.
"""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path

from captionzoo.posts.brief import make_brief
from captionzoo.posts.checks.guarantees import faults, finish
from captionzoo.posts.maker import PostMaker

DRAFTS = Path(__file__).with_name("meaning_drafts.tsv")


def main():
    maker = PostMaker()
    total, rejected, without_model = Counter(), Counter(), Counter()
    with DRAFTS.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            brief = replace(make_brief(row["about"], "sincerity"), voice="")  # the drafts are in any voice
            post = finish(row["draft"], brief)
            found = maker.faults(post, brief)
            groups = {row["label"], row["kind"]} - {""}
            total.update(groups)
            rejected.update(groups if found else ())
            without_model.update(groups if faults(post, brief) else ())
            if bool(found) == (row["label"] == "good"):
                print(f"{row['about']}\n    {post}\n    {'; '.join(found) or 'missed: ' + row['kind']}")
    for group, count in sorted(total.items()):
        print(f"{group}: {rejected[group]} of {count} rejected; {without_model[group]} without the model")


if __name__ == "__main__":
    main()
