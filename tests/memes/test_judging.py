import pytest

from captionzoo.memes import words
from captionzoo.memes.forms import EMOTIONS, FORMS, FRAMES, stock_form, suits
from captionzoo.memes.judging import Caption, Draft, choose, fault, last_resort, ranked
from captionzoo.memes.lexicon import Lexicon, spell

LEXICON = Lexicon(["my", "printer", "work", "works", "ate", "lunch", "ugh", "post", "office", "shut"], 0, [], ["ugh"])
FINE = ["|", "this is fine"]


def draft(sentence, form, pieces, log_probability=0.0):
    return Draft(spell(pieces, words.split(sentence)), form, pieces, log_probability)


@pytest.mark.parametrize(
    ("sentence", "form", "pieces", "expected"),
    [
        ("My printer never works", "y-u-no", [1, "|", "y u no", 3, "(-s)"], None),
        ("My printer never works", "this-is-fine", [0, 1, 3, *FINE], "loses a negation"),
        ("My printer never works", "y-u-no", [1, "|", "y u no", 3], "has a verb in the wrong form"),
        ("My printer never ate", "y-u-no", [1, "|", "y u no", 3], "has a verb in the wrong form"),
        ("My printer works", "y-u-no", [1, "|", "y u no", 2, "(-s)"], "adds a negation"),
        ("not glad about my lunch", "this-is-fine", [3, 4, *FINE], "loses a negation"),
        ("I can't believe my printer works", "this-is-fine", [3, 4, 5, *FINE], None),
        ("lunch rather than work", "prefer", [0, "|", 3], "swaps the choice"),
        ("lunch rather than work", "prefer", [3, "|", 0], None),
        ("lunch and work", "prefer", [2, "|", 0], "makes up a choice"),
        ("Printer ate my lunch", "this-is-fine", [2, 3, 1, 0, *FINE], "is out of order"),
        ("I prefer lunch to work", "prefer", [2, "|", 4], "swaps the choice"),
        ("oh no my printer works", "this-is-fine", [2, 3, 4, *FINE], None),
        ("my printer works ever since", "this-is-fine", [0, 1, 2, 3, 4, *FINE], None),
        ("ugh, ate lunch", "that-feeling-when", ["that feeling when", "|", "your", 3], "mixes I and you"),
        ("Quillon ate my lunch", "this-is-fine", [1, 2, 3, *FINE], "loses a name"),
        ("Printer ate my lunch", "this-is-fine", [1, 2, 3, *FINE], None),
        ("Printer ate my lunch", "this-is-fine", [0, 1, 2, *FINE], "stops in mid-phrase"),
        ("Printer ate my lunch", "this-is-fine", [0, 1, 1, 3, *FINE], "repeats itself"),
        ("Printer ate my lunch", "nope", [0, 1, 2, 3, *FINE], "not in its form"),
        ("I ate my lunch", "success", [0, 1, 2, 3, "|", "feels bad man"], "not in its form"),
        ("printer is getting mad", "this-is-fine", [0, 1, 2, *FINE], "stops in mid-phrase"),
        ("printer ate lunch lol", "this-is-fine", [0, 1, 2, *FINE], None),
        ("I am freaking out", "this-is-fine", [0, 1, 3, *FINE], "leaves a hole"),
        ("printer ate me", "this-is-fine", [0, 1, *FINE], "stops in mid-phrase"),
        ("bruh printer ate lunch", "that-feeling-when", ["that feeling when", "|", 0, 1, 2, 3], "leads into no clause"),
        ("bruh printer ate lunch", "that-feeling-when", ["that feeling when", "|", 1, 2, 3], None),
        ("who ate my lunch", "this-is-fine", [1, 2, 3, *FINE], "starts in mid-phrase"),
        ("lunch should not cost more than work", "prefer", [6, "|", 0], "makes up a choice"),
        ("lunch isn't better than work", "prefer", [4, "|", 0], "makes up a choice"),
        ("I get lunch", "too-afraid-to-ask", [0, 1, 2, "|", "I'm too afraid to ask"], "has nothing to ask"),
        ("I don't get work", "too-afraid-to-ask", [0, 1, 2, 3, "|", "I'm too afraid to ask"], None),
        ("mad at my printer", "this-is-fine", [2, 3, *FINE], "starts in mid-phrase"),
        ("mad at my printer", "nope", [2, 3, "|", "nope nope nope"], None),
        ("work ate lunch but mine", "this-is-fine", [0, 1, 2, *FINE], "loses its turn"),
        ("I'm mad", "that-feeling-when", ["that feeling when", "|", "your", 1], "mixes I and you"),
        ("work is near", "brace-yourselves", ["brace yourselves", "|", 0, "is coming"], None),
        ("work is near", "brace-yourselves", ["brace yourselves", "|", 0, "are coming"], "announces no one thing"),
        (
            "lunch is shut",
            "brace-yourselves",
            ["brace yourselves", "|", 0, 1, 2, "is coming"],
            "announces no one thing",
        ),
        ("I ate my lunch", "that-feeling-when", ["that feeling when", "|", "you", 1, 2, 3], "mixes I and you"),
        ("I ate lunch", "too-afraid-to-ask", [0, 1, 2, "|", "I'm too afraid to ask"], "has nothing to ask"),
    ],
)
def test_faults(sentence, form, pieces, expected):
    assert fault(draft(sentence, form, pieces), words.split(sentence), LEXICON) == expected


def test_a_draft_that_keeps_the_subject_beats_a_likelier_one_and_an_aside_costs_nothing():
    sentence = "ugh post office shut"
    cut, brief, whole = (
        draft(sentence, "this-is-fine", [*places, *FINE], log_probability)
        for places, log_probability in (([1, 3], -0.1), ([1, 2, 3], -2.0), ([0, 1, 2, 3], -2.5))
    )
    assert ranked([cut, whole, brief], words.split(sentence), LEXICON, lowest=-20) == [brief, whole, cut]
    assert ranked([cut, whole, brief], words.split(sentence), LEXICON, lowest=-1) == []


@pytest.mark.parametrize(
    ("sentence", "first"), [("I must work", "challenge-accepted"), ("I often work", "this-is-fine")]
)
def test_a_form_comes_first_only_where_the_sentence_calls_for_it(sentence, first):
    drafts = [
        draft(sentence, "challenge-accepted", [0, 1, 2, "|", "challenge accepted"], -1.0),
        draft(sentence, "this-is-fine", [0, 1, 2, *FINE], -1.5),
    ]
    assert ranked(drafts, words.split(sentence), LEXICON, lowest=-20)[0].form == first


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_the_last_resort_keeps_the_sentence_and_its_mood(emotion):
    caption = last_resort("Tea | {at} time.", emotion, FORMS)
    assert "Tea {at} time" in caption.text.split(" | ") and stock_form(caption.text) == caption.form
    assert all(suits(form, emotion) for form in FRAMES[emotion].values())
    assert last_resort("Tea time.", emotion, forms=()) == Caption("Tea time", "plain", last_resort=True)


def test_a_form_comes_again_only_with_another_stock_line_and_after_the_other_forms():
    sentence = "ugh post office shut"
    drafts = [
        draft(sentence, "bad-luck", [1, 2, 3, "|", "feels bad man"], -1),
        draft(sentence, "bad-luck", [0, 1, 2, 3, "|", "feels bad man"], -2),
        draft(sentence, "bad-luck", [1, 2, 3, "|", "why me"], -3),
        draft(sentence, "this-is-fine", [1, 2, 3, *FINE], -4),
    ]
    chosen = [caption.text for caption in choose(drafts, sentence, "sadness", FORMS, LEXICON)]
    assert chosen == [f"post office shut | {line}" for line in ("feels bad man", "this is fine", "why me")]
