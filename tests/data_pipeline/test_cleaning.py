import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from captionzoo.data_pipeline.cleaning import MAX_CAPTION_CHARACTERS, PRESETS, Cleaning
from captionzoo.data_pipeline.cleaning.social import STRIPPERS
from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.errors import UserError

STRIP_ALL = Cleaning(strip=tuple(STRIPPERS))


@pytest.fixture(scope="module")
def spacy_model(tmp_path_factory):
    import spacy

    pipeline = spacy.blank("en")
    entities = {"Maria": "PERSON", "Lisbon": "GPE", "Monday": "DATE", "BFF": "ORG", "Awwww": "GPE"}
    pipeline.add_pipe("entity_ruler").add_patterns(
        [{"label": kind, "pattern": word} for word, kind in entities.items()]
    )
    folder = tmp_path_factory.mktemp("spacy")
    pipeline.to_disk(folder)
    return str(folder)


def test_plain_cleaning_changes_only_white_space_and_unicode_form():
    assert PRESETS["plain"].clean(" Cafe\u0301\xa0½\r\n\u200b#Tag @ana 👩🏽‍🍳 &amp;\0") == (
        "Café ½ #Tag @ana 👩🏽‍🍳 &amp;",
        None,
    )


@pytest.mark.parametrize(
    "post, caption",
    [
        ("RT @ana: Fresh bread today!!! #bread #SourDough 🍞", "Fresh bread today!"),
        ("A walk in the #rain with the dog #wet", "A walk in the rain with the dog"),
        ("Golden light on the #OldHarbour", "Golden light on the Old Harbour"),
        ("Our #1 seller, 20% off at $4.50 #2024", "Our #1 seller, 20% off at $4.50"),
        ("Recipe at https://example.com/a?b=1#c or bit.ly/x3", "Recipe or"),
        ("New mugs are here. Link in bio!", "New mugs are here."),
        ("Write to ana@example.com today (@ana) 📷: @bob.k", "Write today"),
        ("s u m m e r  d a y s ahead", "summer days ahead"),
        ("u r a star", "u r a star"),
        ("𝓈𝓊𝓃𝓃𝓎 ★★ day • out™ 1️⃣ 🇬🇧 👩🏽‍🍳 :) <3", "sunny day out"),
        ("Burn calories 🏋️\nThen earn them\n.\n.\n#gym", "Burn calories. Then earn them."),
        ("Fish &amp; chips at the cafÃ©, -5°C", "Fish & chips at the café, -5°C"),
        ("दीपावली की शुभकामनाएँ", "दीपावली की शुभकामनाएँ"),
    ],
)
def test_a_post_is_stripped_to_its_sentences(post, caption):
    assert STRIP_ALL.clean(post) == (caption, None)


@pytest.mark.parametrize(
    "step, part",
    {
        "links": "www.a.org/x",
        "handles": "@ana",
        "hashtags": "#tag",
        "emoji": "👩🏽‍🍳❤️",
        "symbols": "|",
        "spacing": "s u n",
    }.items(),
)
def test_each_stripping_step_can_be_turned_off(step, part):
    others = Cleaning(strip=tuple(name for name in STRIPPERS if name != step))
    assert others.clean(f"Good day {part}")[0] == f"Good day {part}" != STRIP_ALL.clean(f"Good day {part}")[0]


@pytest.mark.parametrize("detector", ["py3langid", "langdetect"])
def test_english_stays_and_other_languages_go(detector):
    cleaning = Cleaning(language="en", language_detector=detector)
    english = ["The dog is running along the beach", "12 34 56"]
    foreign = ["Un día perfecto en la playa con amigos", "Guten Morgen meine Lieben", "今日はいい天気ですね"]
    assert [bool(problem) for _, problem in cleaning.clean_all(english + foreign)] == [False] * 2 + [True] * 3


@pytest.mark.parametrize("caption", ["I miss him", "Dinner for one", "time to get dirty", "My little ballerinas"])
def test_a_few_english_words_are_not_taken_for_another_language(caption):
    assert PRESETS["social"].clean(caption) == (caption, None)


fragments = st.sampled_from(
    [*"#@.,:!?()\"' \n&;-/abAé👍❤\ufe0f\u200d\u0301", "http://", ".com", "amp;", "RT ", "the ", "Ã©"]
)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    st.lists(fragments | st.characters(exclude_categories=()), max_size=30).map("".join),
    st.sampled_from(list(PRESETS.values())) | st.sets(st.sampled_from(list(STRIPPERS))).map(tuple).map(Cleaning),
)
def test_cleaning_twice_equals_cleaning_once(text, cleaning):
    caption, problem = cleaning.clean(text)
    assert caption or problem
    if caption:
        assert cleaning.clean(caption) == (caption, problem)


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a.b-", "#a ", "@a ", "( ", "(", "a ", ". ", "- ", "\n", "❤️", "a@", "&amp;"]
)
def test_a_long_repetitive_caption_is_cleaned_quickly(unit):
    started = time.process_time()
    STRIP_ALL.clean("x " + unit * (MAX_CAPTION_CHARACTERS // len(unit) - 10) + " .x@ #")
    assert time.process_time() - started < 2


def test_social_cleaning_gives_each_row_its_reason(tmp_path, photo, table, lines, spacy_model):
    captions = {
        "#sun #sea 🌊": "too_few_words",
        "so very " * 30: "too_many_words",
        "Un día perfecto en la playa con amigos": "other_language",
        "Walking with Maria today": "names",
        "The trams of #Lisbon at night": "names",
        "This picture is broken": "broken_picture",
        "This picture is grey": "grey_picture",
        "this picture is broken!": None,
        "Awwww my BFF came on Monday": None,
        "THIS picture is broken #again": "repeat",
    }
    for index in range(len(captions)):
        photo(index, tmp_path / f"{index}.png")
    (tmp_path / "5.png").write_text("404")
    Image.linear_gradient("L").convert("RGB").save(tmp_path / "6.png")
    source = table(tmp_path / "posts.csv", [(f"{index}.png", caption) for index, caption in enumerate(captions)])
    data = prepare(source, tmp_path / "out", clean=Cleaning.named("social", spacy_model=spacy_model, drop_grey=True))
    assert lines(data, "dropped", "caption", "reason") == [(text.strip(), why) for text, why in captions.items() if why]
    assert data.summary["kept"] == 2


def test_a_missing_spacy_model_gets_its_command_before_any_work(album, tmp_path):
    with pytest.raises(UserError, match="python -m spacy download xx_absent_sm"):
        prepare(album, tmp_path / "out", clean=Cleaning.named("social", spacy_model="xx_absent_sm"))
    assert not (tmp_path / "out").exists()
