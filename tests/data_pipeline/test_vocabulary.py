import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN, Vocabulary, split_words

SUBWORDS = Vocabulary.build(["the dog runs #fast 🐕", "the dog sits 🐕", "<end> <end>"] * 3, "subwords")


@pytest.mark.parametrize(
    "text, sentence",
    [
        ("A dog 's ball , wet and red .", "A dog's ball, wet and red."),
        ("i do n't know!", "I don't know!"),
        ("It’s $3.50 (20% off) at 10:30", "It's $3.50 20% off at 10:30."),
        ('A T-shirt that says " hi "', "A t-shirt that says hi."),
        ("Café 👩🏽‍🍳 #Morning", "Café 👩🏽‍🍳 #morning."),
        ("", ""),
    ],
)
def test_words_come_back_as_a_readable_sentence(text, sentence):
    vocabulary = Vocabulary.build([text], coverage=1)
    assert vocabulary.decode(vocabulary.encode(text)) == sentence


def test_a_final_full_stop_is_not_a_word():
    assert split_words("One. Two.") == ["one", ".", "two"]


def test_the_vocabulary_is_the_smallest_that_reaches_the_coverage():
    vocabulary = Vocabulary.build(["dog " * 90 + "cat " * 9 + "axolotl"])
    assert vocabulary.tokens[4:] == ["dog", "cat"]
    assert vocabulary.encode("axolotl cat") == [UNKNOWN, 5]


def test_decoding_skips_special_ids_and_stops_at_the_end():
    vocabulary = Vocabulary.build(["dog dog cat"])
    assert vocabulary.decode([START, 4, UNKNOWN, PAD, END, 5]) == "Dog."


def test_growing_keeps_every_old_id():
    grown = Vocabulary.build(["dog dog cat"]).grown(Vocabulary.build(["owl owl dog"]))
    assert grown.tokens[4:] == ["dog", "cat", "owl"]


@settings(derandomize=True, deadline=None)
@given(st.text().map(str.strip) | st.sampled_from(["<end> <pad>", "日本語 #Tag 👩🏽‍🍳"]))
def test_any_text_survives_stored_subwords(text):
    vocabulary = Vocabulary.from_json(json.loads(json.dumps(SUBWORDS.to_json())))
    ids = vocabulary.encode(text)
    assert all(token_id > UNKNOWN for token_id in ids)
    assert vocabulary.decode(ids) == b"".join(vocabulary.pieces()[token_id] for token_id in ids).decode() == text


def test_subwords_learn_what_is_common():
    assert len(SUBWORDS.encode("the dog 🐕")) == 3
