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


@pytest.mark.parametrize(
    ("asked", "hashtag"),
    [
        ({"hashtags": "winter range"}, "#winterrange"),
        ({"hashtags": "half-price"}, "#halfprice"),
        ({"about": "Buns are in #gluten-free"}, "#glutenfree"),
        ({"about": "Buns for #Mother'sDay."}, "#MothersDay"),
        ({"about": "#fish&chips are in"}, "#fishandchips"),
    ],
)
def test_a_hashtag_that_would_be_cut_is_closed_up_with_a_warning(asked, hashtag):
    made = brief(**asked)
    assert made.hashtags == (hashtag,)
    assert f"became {hashtag}." in made.warnings[0]


def test_hashtags_that_touch_are_parted_and_a_possessive_or_link_is_left_alone():
    made = brief("#tarn's figs #a#b https://example.com/#c#d-e")
    assert made.about == "#tarn's figs #a #b https://example.com/#c#d-e"
    assert (made.hashtags, made.warnings) == (("#tarn", "#a", "#b"), ())


def test_grave_news_is_a_notice_without_standing_tags_unless_the_user_insists():
    brand = Profile(voice="excitement", hashtags=("#TreatYourself",), urls=("example.com/deals",))
    asked = {"about": "Closed for our founder's funeral", "voice": None, "hashtags": "ThankYouAnn", "brand": brand}
    made = brief(**asked)
    assert (made.voice, made.emoji, made.tags) == ("notice", "none", ("#ThankYouAnn",))
    assert "a death, so the post is in the notice voice and has none" in made.warnings[0]
    assert brief(**asked | {"voice": "notice"}).tags == ("#ThankYouAnn",)
    assert brief(asked["about"], "notice").warnings == ()
    kept = brief(**asked, keep_voice=True)
    assert (kept.voice, len(kept.tags), kept.warnings) == ("excitement", 3, ())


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
        ({"hashtags": "50%off"}, "cannot be a hashtag"),
        ({"hashtags": "a1,b1,c1,d1,e1,f1", "platform": "tiktok"}, "TikTok takes 5"),
        ({"urls": [f"example.com/{page}" for page in range(6)], "platform": "threads"}, "Threads takes 5"),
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
