import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.memes.forms import BREAK, FORMS, recognise_form, split_caption, top_and_bottom

WITH_CATCHPHRASE = [name for name, form in FORMS.items() if form.catchphrase]


def filled(name):
    return FORMS[name].shape.replace("X", "the bus").replace("Y", "stop here")


@pytest.mark.parametrize("name", WITH_CATCHPHRASE)
def test_form_is_recognised_with_or_without_its_break(name):
    assert recognise_form(filled(name)) == name
    assert recognise_form(filled(name).replace(BREAK, " ").upper() + "!") == name


@pytest.mark.parametrize("name", WITH_CATCHPHRASE)
def test_missing_break_goes_where_the_catchphrase_has_it(name):
    assert top_and_bottom(filled(name).replace(BREAK, " ")) == split_caption(filled(name))


@pytest.mark.parametrize(
    ("caption", "form"),
    [
        ("I don’t always test | but when I do, it’s in production", "i-dont-always"),
        ("payday | aaaaand... its gone", "and-its-gone"),
        ("| this is fine 🔥", "this-is-fine"),
        ("Bugs. Bugs everywhere.", "everywhere"),
        ("I looked for my keys everywhere", None),
        ("this is fine wine | for a Tuesday", None),
        ("tea | coffee", None),
    ],
)
def test_captions_as_people_type_them(caption, form):
    assert recognise_form(caption) == form


def test_only_a_bar_standing_alone_is_a_break():
    assert split_caption("cat a|b\n || c | | d |") == ["cat a|b || c", "", "d", ""]


def test_plain_sentence_breaks_at_a_pause_and_a_short_one_goes_on_top():
    assert top_and_bottom("-5 degrees and the bus is late") == ["-5 degrees", "and the bus is late"]
    assert top_and_bottom("not again") == ["not again", ""]


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.sampled_from(["not sure if", "or", "this is fine", "and", "x,", "İ", "😭", "y u no"]), min_size=1))
def test_breaking_a_line_loses_no_word(words):
    line = " ".join(words)
    assert " ".join(top_and_bottom(line)).strip() == line
