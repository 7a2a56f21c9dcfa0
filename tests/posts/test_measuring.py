import csv
import json
from collections import Counter
from types import SimpleNamespace

import pytest

import captionzoo
from captionzoo.cli.main import main
from captionzoo.errors import UsageError, UserError
from captionzoo.posts.batch import write_batch
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.metrics.measuring import Measurer, Written, without_attributes
from captionzoo.posts.metrics.scoring import read_written
from captionzoo.posts.metrics.verdicts import Verdict
from captionzoo.posts.training.table import Example, even_sample, read_examples
from captionzoo.posts.voices import PERSONALITIES

LONG = "Come and see what we have been making for you in the workshop"
BY_MARK = SimpleNamespace(
    name="marks",
    voices=PERSONALITIES,
    verdicts=lambda posts: [Verdict("excitement" if "!" in post else "sincerity") for post in posts],
)


def table(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def test_coverage_counts_whole_tags_and_entities_in_drafts_and_posts():
    brief = make_brief("figs", "sincerity", hashtags="fig, figs", urls="https://a.org/b", entities="Old Mill")
    drafts = ["#FIGS at old mill https://a.org/bc", "#figs #fig at Old Mill"]
    figures = Measurer(["coverage"]).measure([Written(brief, "Old Mill #fig https://a.org/b", drafts=drafts)]).figures
    assert {name: figures[name] for name in figures["counts"]} == {
        **{"draft_coverage_hashtags": 0.75, "draft_coverage_entities": 0.5, "draft_coverage_links": 0},
        **{"coverage_hashtags": 0.5, "coverage_entities": 1, "coverage_links": 1},
    }


def test_attributes_are_taken_out_even_where_they_overlap():
    brief = Brief(entities=("Old Mill", "Old Mill Lane"))
    assert (
        without_attributes("Figs at Old Mill Lane with @ann today https://a.org #figs", brief) == "Figs at with today"
    )


def test_an_interval_is_as_wide_as_the_sample_warrants():
    written = [Written(Brief(voice="excitement"), "Go" + "!" * (number % 2)) for number in range(100)]
    figures = Measurer(judge=BY_MARK).measure([*written, Written(Brief(voice="notice"), "Closed")]).figures
    assert (figures["accuracy"], figures["counts"]["accuracy"]) == (0.5, 100)
    assert figures["intervals"]["accuracy"] == pytest.approx([0.4, 0.6], abs=0.015)


@pytest.mark.parametrize("name", ["posts.csv", "posts.xlsx"])
def test_what_a_batch_wrote_is_scored_by_its_own_briefs(tmp_path, name):
    rows = [("@ann has figs!", "excitement", "#figs", "Real."), ("Pears", "", "", ""), ("Plums", "loud", "", "")]
    briefs = table(tmp_path / "briefs.csv", ("about", "voice", "hashtags", "caption"), *rows)
    silent = PostMaker(writer=SimpleNamespace(write=lambda *_: []))
    write_batch(briefs, tmp_path / name, maker=silent, voice="ruggedness")
    first, second = read_written(tmp_path / name, voice="ruggedness")
    assert (first.post, first.real, second.brief.voice) == ("@ann has figs! #figs", "Real.", "ruggedness")
    figures = captionzoo.score_posts(tmp_path / name, metrics=["voice", "coverage"], judge=BY_MARK)
    assert figures["counts"] == {"accuracy": 1, "coverage_hashtags": 1, "coverage_handles": 1}


def test_printed_posts_find_their_briefs_by_id(tmp_path, capsys):
    briefs = table(tmp_path / "briefs.csv", ("about", "tags"), ("Figs", "#a #b #c #d #e #f"), ("Pears", "#g #h"))
    (posts := tmp_path / "posts.jsonl").write_text('{"id": 3, "caption": "#g"}\n{"id": 2, "caption": "#a #g"}')
    assert main(["score", str(posts), "--briefs", str(briefs), "--metric", "coverage"]) == 0
    assert "coverage_hashtags  0.250  (0.167 to 0.500, of 8)" in capsys.readouterr().out
    posts.write_text('{"id": 4, "caption": "#g"}')
    with pytest.raises(UserError, match="names a brief"):
        read_written(posts, briefs)


@pytest.mark.parametrize(
    ("rows", "options", "status", "cause"),
    [
        ([("image", "caption"), ("a.png", "A dog")], [], 2, "pass --references or --metric clipscore"),
        ([("post",), ("Figs",)], ["--metric", "cider"], 2, "needs --references"),
        ([("post",), ("Figs",)], ["--metric", "cosine"], 1, "No post has a real post"),
        ([("post", "voice"), ("Figs", "loud")], [], 1, "row 2: Unknown voice"),
        ([("post", "Post"), ("Figs", "Pears")], [], 1, "several columns"),
        ([("about",), ("Figs",)], [], 1, 'no "post" column'),
        ([("post",)], [], 1, "holds 0 posts"),
    ],
)
def test_a_table_that_cannot_be_scored_is_told_why(tmp_path, capsys, rows, options, status, cause):
    assert main(["score", str(table(tmp_path / "posts.csv", *rows)), *options]) == status
    assert cause in capsys.readouterr().err


def test_every_voice_has_a_test_brand_and_as_many_test_posts(tmp_path):
    rows = [(f"brand {n}", PERSONALITIES[n % 5], f"{LONG} {n} {post}") for n in range(15) for post in range(5 + n)]
    splits = read_examples(table(tmp_path / "posts.csv", ("brand", "voice", "post"), *rows), 0.05, str)
    assert {each.brand for each in splits["test"]}.isdisjoint(each.brand for each in splits["train"])
    assert {each.brief.voice for each in splits["train"]} == set(PERSONALITIES)
    rare = Example(Brief(voice="notice"), "Closed")
    assert Counter(each.brief.voice for each in even_sample([*splits["test"], rare], 22)) == dict.fromkeys(
        PERSONALITIES, 4
    )


def test_a_writer_is_evaluated_only_on_posts_that_it_never_saw(writer_run, posts_table, tmp_path):
    rows = [("ruggedness", "boots for wet rock", f"{LONG} https://a.org/c #Trail")]
    fresh = table(tmp_path / "fresh.csv", ("voice", "about", "post"), *rows)
    figures = captionzoo.evaluate(writer_run, fresh, metrics=["voice", "coverage"], judge=BY_MARK)
    assert (figures["briefs"], figures["briefs_answered"], figures["last_resorts"]) == (1, 1, 0)
    assert (figures["draft_coverage_hashtags"], figures["coverage_hashtags"]) == (0, 1)
    assert figures["confusion"]["ruggedness"]["sincerity"] == 1
    with pytest.raises(UserError, match="no unseen posts"):
        captionzoo.evaluate(writer_run, posts_table, metrics=["coverage"])
    with pytest.raises(UsageError, match="no decoding options"):
        captionzoo.evaluate(writer_run, fresh, beams=2)


def test_two_systems_posts_are_compared_on_a_page_where_text_stays_text(tmp_path):
    def posts(name, post, about="figs"):
        return table(tmp_path / name, ("about", "voice", "post"), *[(about, "excitement", post)] * 5)

    loud, calm, page = posts("loud.csv", "Figs <script! &"), posts("calm.csv", "Figs."), tmp_path / "page.html"
    figures = captionzoo.compare([calm, loud], page, judge=BY_MARK)
    assert json.loads(json.dumps([each["accuracy"] for each in figures])) == [0, 1]
    text = " ".join(page.read_text().split())
    assert "<b>loud.csv</b> is first. Its lead over calm.csv is clear" in text
    assert "&lt;script! &amp;" in text
    with pytest.raises(UserError, match="same briefs"):
        captionzoo.compare([loud, posts("other.csv", "Pears.", "pears")], page, judge=BY_MARK)
