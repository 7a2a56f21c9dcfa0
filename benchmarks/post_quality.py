"""Measures every kind of writer on the same briefs, and the judges on labelled posts.

    python benchmarks/post_quality.py DATA WORK [--briefs N] [--model NAME] [--judge NAME]

DATA holds brand_posts.csv and social_photos/. It writes table.md, figures.json and comparison.html into WORK, where
every draft and verdict is kept, so the same command goes on after an interruption. It takes about 90 minutes
on two cores of an AMD EPYC (Zen 3).
"""

import argparse
import logging
import runpy
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from post_quality_rows import brand_rows, briefs, read_rows, systems, write_rows

import captionzoo
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.guarantees import faults, finish, last_resort
from captionzoo.posts.journal import Journal, digest, open_journal
from captionzoo.posts.metrics.g_eval import ReasoningJudge
from captionzoo.posts.metrics.judges import load_judge
from captionzoo.posts.metrics.measuring import KINDS, Measurer, Written
from captionzoo.posts.metrics.page import Section, write_page
from captionzoo.posts.metrics.verdicts import Verdict, ask
from captionzoo.posts.text import plain
from captionzoo.posts.training.task import write_posts
from captionzoo.posts.voices import PERSONALITIES
from captionzoo.posts.writers import load_writer
from captionzoo.storage import write_json

HERE = Path(__file__).parent
RECIPE = runpy.run_path(str(HERE.parent / "recipes" / "bundled_judge.py"))
DEFAULT, CONTROL = "default pipeline", "the brief, copied"
REASONED_POSTS, AUDITED_POSTS, BRAND_POSTS = 15, 100, 500
TOGETHER = 16  # briefs


def kept(journal, key, compute, *inputs):
    if digest(key) not in journal.entries:
        journal.add(digest(key), compute(*inputs))
    return journal.entries[digest(key)]


@dataclass
class KeptJudge:
    name: str
    load: object
    journal: Journal
    voices: tuple = PERSONALITIES

    @cached_property
    def judge(self):
        return self.load()

    def verdicts(self, posts):
        return [Verdict(*kept(self.journal, [self.name, post], self.verdict, post)) for post in posts]

    def verdict(self, post):
        return self.judge.verdicts([post])[0]


def write_all(options, journal):
    """By set of briefs and by row, what `guarded` gives for each brief."""
    loaded = lru_cache(1)(lambda load: load())

    def drafts_of(load, examples, seeds):
        return loaded(load)(examples, seeds)

    def pipeline(each):
        [written], [gave_up] = write_posts(loaded(load_writer), [each])
        return written.post, written.drafts, gave_up

    sets = briefs(options.data, options.work, options.briefs)
    rows = {which: defaultdict(list) for which in sets}
    asked = [(rows[which], each, seed) for which in sets for seed, each in enumerate(sets[which])]
    for name, load in systems(options.data, options.work, options.model).items():
        for start in range(0, len(asked), TOGETHER):
            places, examples, seeds = zip(*asked[start : start + TOGETHER], strict=True)
            key = [name, options.model * name.startswith("instructed"), [each.post for each in examples]]
            drafts = kept(journal, key, drafts_of, load, examples, seeds)
            for row, each, draft in zip(places, examples, drafts, strict=True):
                row[name].append(guarded(each, draft))
        print(f"Written: {name}", file=sys.stderr)
    for row, each, _ in asked:
        post, drafts, gave_up = kept(journal, [DEFAULT, each.post], pipeline, each)
        row[DEFAULT].append((Written(each.brief, post, each.post, each.picture, drafts), post, gave_up))
        row[CONTROL].append(guarded(each, last_resort(each.brief)))
    return rows


def guarded(example, draft):
    """The mended draft, the post that the guarantees let out, and whether that is the last resort."""
    post = finish(draft, example.brief)
    failed = bool(faults(post, example.brief))
    written = Written(example.brief, post, example.post, example.picture, [draft])
    return written, last_resort(example.brief) if failed else post, failed


def section(title, note, rows, measurer, coverage=True, examples=2):
    results = {}
    for name, answers in rows.items():
        written = [each for each, _, _ in answers]
        results[name] = written, (measured := measurer.measure(written))
        if coverage:
            covered = Measurer(["coverage"]).measure([replace(each, post=post) for each, post, _ in answers])
            covered.add("last_resorts", ((gave_up, 1) for _, _, gave_up in answers))
            for key, value in covered.figures.items():
                measured.figures[key] = measured.figures[key] | value if isinstance(value, dict) else value
    return Section(title, note, results, examples)


def labelled(pairs):
    return [Written(Brief(voice=voice), plain(post)) for post, voice in pairs]


def by_brand(data, split, count):
    return labelled((row["caption"], row["voice"]) for row in brand_rows(data, split, count))


def brand_judge(data, work):
    """The bundled judge's design, taught each brand's voice in place of each post's."""
    table, run = write_rows(work / "brands.csv", brand_rows(data, "train", BRAND_POSTS)), work / "brand-labelled"
    captionzoo.train("frozen-encoder", table, run, settings=RECIPE["SETTINGS"])
    return load_judge(run)


def judged(title, note, posts, judges):
    results = {name: (posts, Measurer(["voice"], judge).measure(posts)) for name, judge in judges.items()}
    for _, measured in results.values():
        del measured.figures["judge"]  # each row is one
    return Section(title, note, results, examples=0)


def cell(figures, key, scale=1, digits=3):
    value, (low, high) = scale * figures[key], (scale * end for end in figures["intervals"][key])
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def markdown(brands, by_g_eval, photos):
    def coverage(figures, prefix):
        return " / ".join(f"{100 * figures[f'{prefix}coverage_{kind}']:.0f}" for kind in KINDS)

    lines = [
        "| writer | CLIPScore | without attributes | voice, % | G-Eval, % | cosine "
        "| coverage of drafts, % | after the guarantees | last resorts |",
        "|---" * 9 + "|",
    ]
    for name, figures in brands.figures.items():
        cells = [name, *(cell(photos.figures[name], key) for key in ("clipscore", "clipscore_without_attributes"))]
        cells += [cell(each, "accuracy", 100, 0) for each in (figures, by_g_eval.figures[name])]
        cells += [cell(figures, "cosine", 1, 2), coverage(figures, "draft_"), coverage(figures, "")]
        lines.append(f"| {' | '.join(cells)} | {figures['last_resorts']:.0%} |")
    return "\n".join(lines) + "\n"


def main(options, journal):
    rows, data = write_all(options, journal), options.data
    fast = load_judge()
    likely = KeptJudge(options.judge, lambda: load_judge(options.judge), journal)
    reasoned = KeptJudge(f"{options.judge}, reasoned", lambda: ReasoningJudge.local("", likely.judge.model), journal)
    two = {"bundled classifier": fast, "G-Eval, from probabilities": likely}
    three = two | {"classifier of brand labels": brand_judge(data, options.work)}
    tests = labelled(RECIPE["labelled_posts"](data, "test"))
    few = [
        each
        for voice in PERSONALITIES
        for each in [one for one in tests if one.brief.voice == voice][: REASONED_POSTS // 5]
    ]
    rated = labelled((row["first_post"], row["voice"]) for row in read_rows(HERE / "post_ratings.tsv", "\t"))
    sections = [
        section(
            "Brand posts",
            "Briefs made from posts of the test brands.",
            rows["brands"],
            Measurer(["voice", "cosine"], fast),
        ),
        section("Brand posts, by G-Eval", "The same posts.", rows["brands"], Measurer(["voice"], likely), False, 0),
        section(
            "Tweets with photos",
            "The voices are given in turn.",
            rows["photos"],
            Measurer(["voice", "clipscore"], fast),
        ),
        judged("The default pipeline on whole lines", "The posts of post_ratings.tsv.", rated, two),
        judged("Judges, on posts labelled one by one", "Model-labelled posts of the test brands.", tests, three),
        judged("Judges, on brands' labels", "Posts of the test brands.", by_brand(data, "test", AUDITED_POSTS), three),
        judged(
            "Audit of the training labels", "Posts of the training brands.", by_brand(data, "train", AUDITED_POSTS), two
        ),
        judged("Reasoned votes", "Three labelled posts of each voice.", few, two | {"G-Eval, reasoned": reasoned}),
    ]
    votes = zip(*(ask(judge, [each.post for each in few]) for judge in (likely, reasoned)), strict=True)
    agreeing = sum(first.voice == second.voice for first, second in votes)
    write_json(options.work / "figures.json", {each.title: each.figures for each in sections} | {"agreeing": agreeing})
    write_page(options.work / "comparison.html", "Writers and judges of posts", sections)
    (options.work / "table.md").write_text(markdown(*sections[:3]), encoding="utf-8")
    print(markdown(*sections[:3]))
    for each in sections[3:]:
        for name, figures in each.figures.items():
            print(f"{each.title}; {name}: {cell(figures, 'accuracy')}, macro F1 {figures['macro_f1']:.2f}")
    print(f"Reasoned votes and probabilities agree on {agreeing} of {len(few)} posts.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--briefs", type=int, default=50, help="in each of the two sets")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the instructed writer")
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="for G-Eval")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    with open_journal(options.work / "figures.json", "", overwrite=True) as journal:
        main(options, journal)
