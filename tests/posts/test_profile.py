import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.posts.drafting import read_past_posts
from captionzoo.posts.profile import Profile, load_profile

START = 'format = "captionzoo-brand"\nversion = 1\n'
PAST = [
    "Warm bread and a slow morning are all that we ask for. #Tarnside https://example.com/a",
    "Come in out of the rain and share some warm bread with your neighbours. #tarnside",
    "Bread is 20% off on Friday, so bring a basket and your neighbours. #Tarnside #Deal",
    "@someone Sorry to hear that, please send us a message and we will put it right. 🙏🙏🙏",
    "Hello! #Tarnside",
]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.text(), max_size=3).map(tuple))
def test_a_written_profile_reads_back_the_same(tmp_path_factory, texts):
    profile = Profile("notice", examples=texts, hashtags=("#a",), limits={"x": {"limit": 25000}})
    path = tmp_path_factory.getbasetemp() / "brand.toml"
    path.write_text(profile.to_toml(), encoding="utf-8")
    assert load_profile(path) == profile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_saved_by_notepad_is_read(tmp_path, encoding):
    (tmp_path / "b.toml").write_text(START + 'voice = "Ruggedness"\nbanned = ["café"]', encoding, newline="\r\n")
    assert load_profile(tmp_path / "b.toml") == Profile("ruggedness", banned=("café",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "hashtags = #figs", "line 3"),
        (START + 'baned = ["cheap"]', 'Did you mean "banned"'),
        (START + 'banned = "cheap"', "must be a list"),
        (START + "emoji = false", "must be text"),
        (START + '[limits.x]\nlimit = "long"', "whole number"),
        (START + '[limits.x]\nvoice = "notice"', "above the first"),
        (START.replace("1", "2"), "version 2"),
        ('voice = "notice"', "not a brand profile"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, text, message):
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(UserError, match=f"b.toml.*{message}"):
        load_profile(tmp_path / "b.toml")


def test_a_profile_is_drafted_from_one_accounts_own_posts(tmp_path, capsys):
    with (tmp_path / "past.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("Brand", "Caption"), ("other", "Hi 🎉"), *(("Tarnside", post) for post in PAST)])
    command = ["brand", str(tmp_path / "past.csv"), "--out", str(tmp_path / "b.toml"), "--voice", "sincerity", "--json"]
    assert main(command) == 2
    assert "--account" in capsys.readouterr().err

    assert main([*command, "--account", "tarnside"]) == 0
    profile = load_profile(tmp_path / "b.toml")
    assert json.loads(capsys.readouterr().out)["voice"] == profile.voice == "sincerity"
    assert (profile.hashtags, profile.emoji) == (("#Tarnside",), "none")
    assert "Warm bread and a slow morning are all that we ask for." in profile.examples[:2]
    assert "20%" in profile.examples[-1]

    assert main([*command, "--account", "other"]) == 1
    assert load_profile(tmp_path / "b.toml") == profile


def test_the_archive_of_x_gives_its_posts(tmp_path):
    tweets = [{"tweet": {"entities": {"hashtags": [{"text": "Tarnside"}]}, "full_text": post}} for post in PAST]
    (tmp_path / "tweets.js").write_text(f"window.YTD.tweets.part0 = {json.dumps(tweets, indent=2)}")
    assert read_past_posts(tmp_path / "tweets.js") == [post.strip() for post in PAST]
