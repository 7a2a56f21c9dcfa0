import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import regex
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.inference.endpoint import EndpointError, NoUsableReply
from captionzoo.posts.brief import make_brief
from captionzoo.posts.maker import PostMaker, make_post
from captionzoo.posts.platforms import PLATFORMS

FIGS = {"about": "Figs are in, $3", "voice": "sincerity", "hashtags": ["figs"]}
GOOD = ["Figs are in at $3.", "Bring a basket, for $3 buys figs.", "Sweet, dark and $3: our figs."]


class Scripted:
    """Gives one list of drafts a round, or raises an error."""

    def __init__(self, *rounds):
        self.rounds, self.calls = list(rounds), []

    def write(self, brief, count, seed):
        self.calls.append((brief, seed))
        drafts = self.rounds.pop(0) if self.rounds else []
        if isinstance(drafts, Exception):
            raise drafts
        return drafts


def test_drafts_are_redrawn_only_until_there_are_enough():
    writer = Scripted([GOOD[0], "Figs are $4.", "Figs are in, at $3!"], GOOD[1:], ["Never drawn: $3 figs."])
    posts = PostMaker(writer=writer).write(**FIGS)
    assert len(posts) == 3
    assert {f"{draft} #figs" for draft in GOOD[1:]} < {post.caption for post in posts}
    assert len({seed for _, seed in writer.calls}) == len(writer.calls) == 2
    assert not any(post.warnings or post.last_resort for post in posts)


def test_too_few_posts_come_with_a_warning():
    (post,) = PostMaker(writer=Scripted(GOOD[:1])).write(**FIGS)
    assert "Only 1 of the 3" in post.warnings[0]


@pytest.mark.parametrize("draft", ["Figs are $4.", FIGS["about"]])
def test_the_users_own_line_is_marked_as_the_last_resort(draft):
    post = make_post(writer=Scripted([draft]), **FIGS)
    assert (post.caption, post.last_resort) == ("Figs are in, $3 #figs", True)
    assert "Last resort" in post.warnings[0]


def test_an_endpoints_failure_is_named_and_costs_no_good_draft():
    (post,) = PostMaker(writer=Scripted(GOOD[:1], EndpointError("It answered 500."))).write(**FIGS)
    assert post.warnings == ("Only 1 of the 3 posts asked for were written. It answered 500.",)
    post = make_post(writer=Scripted(NoUsableReply("It refused.")), **FIGS)
    assert post.warnings == ("Last resort: this is your own line with its tags. It refused.",)
    with pytest.raises(EndpointError):
        make_post(writer=Scripted(["Figs are $4."], EndpointError("It answered 500.")), **FIGS)


def test_meaning_is_checked_from_the_best_post_down_and_only_in_english():
    checked = []

    def meaning(post, brief):
        checked.append(post)
        return ["is the first"] if len(checked) == 1 else []

    post = make_post(writer=Scripted(GOOD), meaning=meaning, **FIGS)
    assert checked[1:] == [post.caption]
    line = "Die Feigen sind wieder da und kosten nur 3 Euro"
    post = make_post(writer=Scripted([f"Hurra! {line}."]), meaning=meaning, about=line, voice="sincerity")
    assert (len(checked), post.last_resort) == (2, False)
    assert "not in English" in post.warnings[0]


def test_grave_news_keeps_its_voice_only_on_request(monkeypatch, capsys):
    monkeypatch.setattr(PostMaker, "writer", writer := Scripted())
    command = ["post", "--about", "Closed for a funeral", "--voice", "excitement"]
    assert main(command) == 0
    assert "--keep-voice" in capsys.readouterr().err
    assert main([*command, "--keep-voice"]) == 0
    assert [writer.calls[0][0].voice, writer.calls[-1][0].voice] == ["notice", "excitement"]


def test_facts_may_go_only_from_a_line_that_is_too_long_and_with_a_warning():
    asked = FIGS | {
        "about": "Figs are in. " * 30 + "They are $3.",
        "writer": Scripted(["Lovely figs."], ["Lovely figs."]),
    }
    post = make_post(platform="x", **asked)
    assert (post.caption, post.last_resort) == ("Lovely figs. #figs", False)
    assert "too long for X" in post.warnings[0]
    assert make_post(platform="linkedin", **asked).last_resort


def test_a_picture_is_described_for_the_writer_and_as_alt_text():
    writer, picture = Scripted(["Two happy dogs."]), np.zeros((8, 8, 3), np.uint8)
    post = make_post(picture, voice="sincerity", writer=writer, describer=lambda _: " Two dogs.\n")
    assert post.description == writer.calls[0][0].scene == "Two dogs."
    assert post.caption == "Two happy dogs."


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--about", " #figs ", "--voice", "sincerity"], 1, "nothing to write about"),
        (["missing.jpg", "--voice", "sincerity"], 1, "missing.jpg"),
        (["--about", "Figs", "--voice", "sincerety"], 2, "Did you mean"),
        (["--about", "Figs", "--voice", "notice", "-n", "99"], 2, "1 to 10"),
        (["--about", "Figs", "--voice", "notice", "--describer", "endpoint"], 2, "needs --endpoint"),
        (["--about", "Figs", "--voice", "notice", "--out", "a.csv"], 2, "goes with --batch"),
    ],
)
def test_the_command_refuses_before_any_model_loads(words, status, message, monkeypatch, capsys):
    monkeypatch.setattr(PostMaker, "answer", None)
    assert main(["post", *words]) == status
    assert message in capsys.readouterr().err


def test_the_command_writes_a_json_object_for_each_post(monkeypatch, capsys):
    monkeypatch.setattr(PostMaker, "writer", Scripted(GOOD))
    assert (
        main(["post", "--about", FIGS["about"], "--voice", "sincerity", "--mention", "tarn", "-n", "2", "--json"]) == 0
    )
    posts = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(post["caption"][-5:], post["description"], post["warnings"]) for post in posts] == [
        ("@tarn", FIGS["about"], [])
    ] * 2


def test_nothing_here_imports_tensorflow():
    modules = ", ".join(f"captionzoo.posts.{name}" for name in ("batch", "drafting"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'tensorflow' not in sys.modules"], check=True)


TAGS = {
    "hashtags": ["#run", "#running", "#抹茶", "#चाय"],
    "mentions": ["@tarn", "@tarn_side"],
    "urls": ["https://example.com/a", "https://example.com/a_(b)?c=1#run", "https://example.com/茶"],
}
ENTITIES = ["Art", "eVolvr", "K2+ (Mk. II)", "O'Quill & Co.", "{SPRING}"]
WORDS = [
    "figs",
    "Start",
    "evolvr",
    "#RUN",
    "@Tarn",
    "👨‍👩‍👧‍👦",
    "<b>",
    '"',
    "long " * 30,
    *sum(TAGS.values(), ENTITIES),
]
INVENTED = ["#MadeUp", "@nobody", "https://example.org/no", "$77", "Tuesday", "organic"]


def texts(words):
    pieces = st.tuples(st.sampled_from(words), st.sampled_from([" ", " ", " ", ". ", ", ", "\n", "", ") "]))
    return st.lists(pieces.map("".join), max_size=10).map("".join)


def some(values):
    return st.lists(st.sampled_from(values), max_size=2, unique=True)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    asked=st.fixed_dictionaries(
        {name: some(values) for name, values in TAGS.items()}
        | {"entities": some(ENTITIES), "platform": st.sampled_from(list(PLATFORMS)), "about": texts(WORDS)}
    ),
    drafts=st.lists(texts(WORDS + INVENTED) | st.text(max_size=20), max_size=3),
)
def test_whatever_a_writer_returns_every_post_keeps_the_guarantees(asked, drafts):
    asked = asked | {"about": f"Figs {asked['about']}", "voice": "sincerity"}
    try:
        brief = make_brief(**asked)
    except UserError:
        reject()
    drafts = [*drafts, *(f"Figs at {' and '.join(brief.entities)} {draft}" for draft in drafts)]
    for post in PostMaker(writer=SimpleNamespace(write=lambda *_: drafts)).write(n=2, **asked):
        assert brief.platform.fits(post.caption)
        assert all(post.caption.split().count(link) == 1 for link in brief.urls)
        rest = regex.sub(r"https://\S+", " ", post.caption)
        for tag in (*brief.hashtags, *brief.mentions):
            assert len(regex.findall(rf"(?i)(?<![a-z\d_]){regex.escape(tag)}(?!(?:\w|\.[a-z\d]))", rest)) >= 1
            assert [found.text for found in brief.read(post.caption).tags].count(tag) == 1
        assert all(regex.search(rf"(?<![a-zA-Z#@]){regex.escape(name)}(?![a-zA-Z])", rest) for name in brief.entities)
        assert not any(regex.search(rf"(?<!\S){regex.escape(word)}(?=\.? |$)", post.caption) for word in INVENTED)
