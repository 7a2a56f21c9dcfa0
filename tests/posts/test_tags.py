from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.posts import tags
from captionzoo.posts.platforms import PLATFORMS

FAMILY = "👨‍👩‍👧‍👦"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(#figs), #run #running!", ["#figs", "#run", "#running"]),
        ("#चाय #抹茶 ＃café ✌️#peace", ["#चाय", "#抹茶", "＃café", "#peace"]),
        ("Voted #1, in C# and a#b, &#39;", []),
        ("https://example.com/menu#lunch", []),
    ],
)
def test_hashtags_are_found_in_any_script_but_not_in_links_or_numbers(text, expected):
    assert tags.hashtags(text) == expected


def test_handles_take_the_marks_of_their_platform_and_are_not_addresses():
    text = "With @clay.and.oak. Ask @tarn-side or hello@example.com, see https://example.com/@shop"
    assert tags.mentions(text) == ["@clay.and.oak", "@tarn"]
    assert tags.mentions(text, marks=".-") == ["@clay.and.oak", "@tarn-side"]
    assert tags.mentions(text, marks="") == ["@clay", "@tarn"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See https://example.com/a_(b)?c=1#d.", ["https://example.com/a_(b)?c=1#d"]),
        ("(example.org/menu), or www.example.co.uk!", ["example.org/menu", "www.example.co.uk"]),
        ("example.comです。", ["example.com"]),
        ("$9.50, menu.pdf, first.co@example.com, http://bad_name.com", []),
    ],
)
def test_links_end_where_x_ends_them(text, expected):
    assert tags.urls(text) == expected


@pytest.mark.parametrize(
    ("platform", "length"),
    [("instagram", 39), ("linkedin", 39), ("x", 31), ("tiktok", 43), ("threads", 57), ("bluesky", 33)],
)
def test_each_platform_counts_in_its_own_way(platform, length):
    assert PLATFORMS[platform].length(f"抹茶 {FAMILY} https://example.com/tea/menu") == length


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"#@.-_/?()a1é茶 \n", "https://", ".com", "example", FAMILY])).map("".join))
def test_tags_are_stretches_of_the_text_that_never_overlap(text):
    found = tags.find_tags(text)
    assert all(text[tag.start : tag.end] == tag.text for tag in found)
    assert all(one.end <= following.start for one, following in pairwise(found))
