import time
from types import SimpleNamespace

import pytest

from captionzoo.errors import UserError
from captionzoo.posts.brief import make_brief
from captionzoo.posts.maker import make_post
from captionzoo.posts.profile import Profile

ECHO = SimpleNamespace(write=lambda brief, count, seed: [f"Oh! {brief.about[:2900]}"])


def brief(about="Figs are in", voice="sincerity", **more):
    return make_brief(about, voice, **more)


def test_tags_are_taken_as_people_type_them():
    made = brief(
        "Thanks @Tarn_Side! #figs #Market https://example.com/figs.",
        voice=" Sincerity",
        hashtags=["Figs", "#peonies #local, #figs"],
        mentions="tarn_side, clay.and.oak",
        platform="Instagram",
    )
    assert made.hashtags == ("#Figs", "#peonies", "#local", "#Market")
    assert made.mentions == ("@tarn_side", "@clay.and.oak")
    assert made.urls == ("https://example.com/figs",)
    assert made.warnings == ()


def test_a_hashtag_with_a_space_is_joined_with_a_warning():
    made = brief(hashtags=["winter range"])
    assert made.hashtags == ("#winterrange",)
    assert "#winterrange" in made.warnings[0]


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("<p>Candles &amp; <b>gift</b> wrap<br>this week&nbsp;only</p>", "Candles & gift wrap this week only"),
        ('See <a href="https://example.com/?a=1&amp;b=2">the menu</a>', "See the menu https://example.com/?a=1&b=2"),
        ("We <3 figs, 2 < 3, use <FIGS> at https://example.com/?a=1&copy=2", None),
        ("Cafe\u0301 at https://example.com/cafe\u0301", "Café at https://example.com/cafe\u0301"),
    ],
)
def test_html_goes_and_what_only_looks_like_it_stays(typed, kept):
    assert brief(typed).about == (kept or typed)


def test_a_link_inside_an_entity_is_part_of_the_name():
    assert brief("Find us on Stay.com", entities=["Stay.com"]).urls == ()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"voice": "sincerety"}, "sincerity, excitement"),
        ({"voice": None}, "Choose a voice"),
        ({"platform": "myspace"}, "instagram, x"),
        ({"hashtags": "a1, b1", "platform": "threads"}, "Threads takes 1"),
        ({"hashtags": "2027"}, "needs a letter"),
        ({"hashtags": "half-price"}, "cannot be a hashtag"),
        ({"mentions": "clay.and.oak", "platform": "x"}, "cannot be a handle on X"),
        ({"mentions": "Tarnside Bakery"}, "cannot be a handle"),
        ({"urls": "our website"}, "not a link"),
        ({"urls": "https://example.com/" + "a" * 300, "platform": "bluesky"}, "Too long for Bluesky"),
        ({"entities": "茶" * 150, "platform": "twitter"}, "count 300"),
        ({"entities": ["#figs club", "#figs day"], "hashtags": "figs"}, "only once"),
        ({"about": "a" * 10**7}, "too long"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(asked, message):
    with pytest.raises(UserError, match=message):
        brief(**asked)


@pytest.mark.parametrize("unit", ["a.", "<a ", "@a", "1 "])
def test_a_line_of_noise_does_not_hang(unit):
    started = time.process_time()
    make_post(about="Figs " + unit * (3000 // len(unit)), voice="notice", platform="linkedin", writer=ECHO)
    assert time.process_time() - started < 5


def test_a_profile_fills_in_what_was_not_given():
    brand = Profile(
        traits=("dry",), hashtags=("Tarnside",), platform="threads", limits={"threads": {"max_hashtags": 2}}
    )
    made = brief(voice=None, hashtags="figs", brand=brand)
    assert (made.traits, made.hashtags, made.platform.name) == (("dry",), ("#figs", "#Tarnside"), "Threads")


def test_a_notice_takes_neither_the_brands_traits_nor_its_emoji():
    made = brief(voice="notice", brand=Profile(voice="excitement", traits=("zany",), examples=("Whee!",)))
    assert "zany" not in made.traits
    assert (made.emoji, made.examples) == ("none", ())
