import random

import pytest

from captionzoo.inference.sentences import has_sentences, plain_sentences, unbroken, whole_sentences, without_unsure


@pytest.mark.parametrize(
    ("written", "has_ended", "wanted"),
    [
        (" a cat on Mr. Lee's sofa. The sofa is", False, "a cat on Mr. Lee's sofa."),
        (' a sign that reads "Stop. Go back." It is red.', True, 'a sign that reads "Stop. Go back."'),
        (" a 3.5 inch disk", True, "a 3.5 inch disk."),
        (" a jet on a runway, specifically a Boeing 737.", True, "a jet on a runway."),
        (" a dark, possibly wet, cave.", True, "a dark, possibly wet, cave."),
        (" a red bus on a wet street with a", False, "a red bus on a wet street."),
        (' a poster of a field that reads "Life is short. Do not', False, "a poster of a field."),
        (" three things on a desk:\n\n1. A pen", False, "three things on a desk."),
    ],
)
def test_a_caption_is_one_whole_sentence(written, has_ended, wanted):
    assert plain_sentences(written, 1, has_ended) == [wanted]


def test_a_description_repeats_no_sentence_and_leaves_out_the_one_that_was_cut():
    assert plain_sentences(" a cat. It is grey. It is grey. It lies on", 5, False) == ["a cat.", "It is grey."]


def test_writing_stops_after_a_sentence_but_not_inside_a_number_or_a_quotation():
    assert has_sentences(" a cat.", 1)
    assert not any(has_sentences(text, 1) for text in (" a cat", " a 3.", ' a sign: "Stop.', " a van of Dr."))
    assert not has_sentences(" a cat.", 2)


@pytest.mark.parametrize(
    ("sentence", "wanted"),
    [
        ("a bottle of Tresmense shampoo on a shelf.", "a bottle of shampoo on a shelf."),
        ("an Acme Mk 2 drill.", "a drill."),
        ('a white door with the word "REGUM" written on it.', "a white door."),
        ('a Motorola radio with a label that reads "Tak, about".', "a Motorola radio with a label."),
        ('a card with text that reads, "Be kind".', "a card with text."),
        ("a busy street in Leeds.", "a busy street."),
        ('the word "REGUM".', ""),
    ],
)
def test_only_what_was_read_without_confidence_is_left_out(sentence, wanted):
    assert without_unsure(sentence, lambda start, end: sentence[start:end] == "Motorola") == wanted
    assert without_unsure(sentence, lambda *_: True) == sentence


def test_any_text_gives_one_line_that_invents_no_word():
    rng = random.Random(0)
    parts = [" a", " cat", " Bob", " with", " of", ",", ".", '"', " “", "”", "\n", " 3", " likely", "。", " 猫", " "]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=rng.randrange(12)))
        plain = plain_sentences(text, 2, rng.random() < 0.5)
        for result in (*plain, unbroken(text), *(without_unsure(each, lambda *_: False) for each in plain)):
            assert "\n" not in result
            assert set(result) <= set(text + ". n")
        assert all(sentence in text for sentence in whole_sentences(text))
