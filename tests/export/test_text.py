import unicodedata

import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.vocabulary import Vocabulary, split_words
from captionzoo.errors import UserError
from captionzoo.exports.in_graph import text
from captionzoo.exports.saved_model import STRINGS

FRAGMENTS = [
    *"ab sTtÉéß '’\".,:!?…-#@$€3٣²_/()\n\t\0\x01\xa0\u200d\u0301\u0323\ufe0fİΣς한字कि👍🏽❤👩🇫🇷",
    *("n't", " 's", "'ll", "https://", "...", "dog", "3.50", " I ", "क्ष"),
]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), max_size=12)
CORPUS = ["I can't see the dog's café... Wow! 3.50 € ßig 한 👍🏽, ệ?", "a dog - b"] * 2
SEEDED = settings(derandomize=True, deadline=None, max_examples=150)


def as_text(strings):
    return [each.decode() for each in strings]


@pytest.fixture(scope="module")
def split():
    return tf.function(text.split_words, input_signature=[STRINGS], autograph=False)


@SEEDED
@given(TEXTS)
@example(["rock'n'roll's", "it 's 's 's", "ΟΔΟΣ.", "👩‍👩‍👧 🇫🇷🇫🇷", "a . .", "…", "see https://a.b/it's.", ""])
@example(["https://\0a\x01b", "A\0B\u037eC"])
def test_words_are_those_of_the_data_pipeline(split, texts):
    found = [
        [unicodedata.normalize("NFC", word) for word in as_text(row)]
        for row in split(tf.constant(texts, tf.string)).to_list()
    ]
    assert found == [split_words(each) for each in texts]


def test_ids_are_the_vocabularys_however_accents_are_typed():
    vocabulary = Vocabulary.build(CORPUS, coverage=1)
    texts = [*CORPUS, "CAFÉ cafe\u0301 cafe", "e\u0302\u0323 e\u0323\u0302", "", "<pad> zebra"]
    assert text.encode(vocabulary, tf.constant(texts)).to_list() == [vocabulary.encode(each) for each in texts]


def test_bytes_that_are_not_text_are_unknown_words():
    vocabulary = Vocabulary.build(CORPUS, coverage=1)
    assert text.encode(vocabulary, tf.constant([b"dog \xff dog"])).to_list() == [vocabulary.encode("dog zebra dog")]


def test_reading_subwords_is_refused():
    with pytest.raises(UserError, match="vocabulary of words"):
        text.encode(Vocabulary.build(CORPUS, "subwords"), tf.constant(["dog"]))


@pytest.mark.parametrize("kind", ["words", "subwords"])
def test_decoded_text_is_the_vocabularys(kind):
    vocabulary = Vocabulary.build(CORPUS, kind, coverage=1)
    decode = tf.function(
        lambda ids: text.decode(vocabulary, ids), input_signature=[tf.TensorSpec([None, 6], tf.int32)], autograph=False
    )

    @SEEDED
    @given(st.lists(st.lists(st.integers(0, len(vocabulary) - 1), min_size=6, max_size=6), max_size=20))
    def check(rows):
        found = decode(tf.constant(rows, tf.int32, (len(rows), 6)))
        assert as_text(found.numpy()) == [vocabulary.decode(row) for row in rows]

    check()
