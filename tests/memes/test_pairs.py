from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.readers import Column, read_table
from captionzoo.data_pipeline.readers.pairs import Pair, read_pairs
from captionzoo.data_pipeline.vocabulary import UNKNOWN
from captionzoo.errors import UserError
from captionzoo.memes import words
from captionzoo.memes.forms import EMOTIONS, FORMS, recognise_form
from captionzoo.memes.lexicon import Lexicon, spell
from captionzoo.memes.sentences import read_sentences

CORPUS = Path(__file__).parents[2] / "recipes" / "corpora" / "memes"


def written(path, text, encoding="utf-8"):
    path.write_text(text, encoding, newline="")
    return path


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    table = written(tmp_path / "a.csv", "My memes\r\n\r\nText;Caption;Emotion\r\nZoë won;Zoë | wins;Joy\r\n", "utf-16")
    assert read_pairs(table)["train"] == [Pair("Zoë won", "Zoë | wins", "joy")]


def test_the_memes_of_one_sentence_stay_on_one_side(tmp_path):
    rows = [f"Bus {bus} is late{end},meme {end}" for bus in range(30) for end in ("", "!")]
    splits = read_pairs(written(tmp_path / "a.csv", "\n".join(["sentence,meme", *rows])))
    assert [len(pairs) for pairs in splits.values()] == [48, 6, 6]
    assert sum(len({pair.sentence.rstrip("!") for pair in pairs}) for pairs in splits.values()) == 30


def test_tables_named_after_splits_are_those_splits(tmp_path):
    written(tmp_path / "train.csv", "sentence,meme\none,a\ntwo,b\n")
    written(tmp_path / "test.csv", "sentence,meme\ntwo,c\n")
    assert [[pair.meme for pair in pairs] for pairs in read_pairs(tmp_path).values()] == [["a"], [], ["c", "b"]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sentence,meme\nfine,yes\nlate,\n", "a.csv row 3: the meme is empty"),
        ("sentence,meme\n(),yes\n", "row 2: the sentence is empty"),
        ("sentence,joke\nlate,yes\n", "no meme column.*--label-column"),
        ("sentence,meme\n", "holds no pairs"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, table, message):
    with pytest.raises(UserError, match=message):
        read_pairs(written(tmp_path / "a.csv", table))


def test_sentences_come_from_lines_or_from_a_table(tmp_path):
    lines = read_sentences(written(tmp_path / "a.txt", "Late, again\r\n\r\n Café shut \r\n", "utf-8-sig"))
    assert lines == [("Late, again", None, "a.txt line 1"), ("Café shut", None, "a.txt line 3")]
    assert read_sentences(written(tmp_path / "a.csv", "Emotion,Sentence\nFear,Bees\n"))[0][:2] == ("Bees", "fear")


def test_the_corpus_is_well_formed_and_holds_out_whole_subjects_and_a_phrasing():
    columns = {name: Column((name,), name) for name in ("split", "emotion", "form", "phrasing", "meme")}
    rows = [row.values | {"subject": path.stem} for path in CORPUS.glob("*.tsv") for row in read_table(path, columns)]
    assert {row["emotion"] for row in rows} == set(EMOTIONS)
    assert {row["form"] for row in rows} == set(FORMS)
    assert [row for row in rows if FORMS[row["form"]].catchphrase and recognise_form(row["meme"]) != row["form"]] == []
    trained = {row[key] for row in rows if row["split"] == "train" for key in ("subject", "phrasing")}
    assert all({row["subject"], row["phrasing"]} - trained for row in rows if row["split"] != "train")


@pytest.mark.parametrize(
    ("sentence", "meme", "form", "pieces"),
    [
        ("The ZX-9 never replies!", "ZX-9 | y u no reply", "y-u-no", [1, "|", "y u no", 3, "(-s)"]),
        (
            "Ugh, my bus left.",
            "that feeling when | your bus left",
            "that-feeling-when",
            ["that feeling when", "|", "your", 3, 4],
        ),
        ("The sun, the sea", "the sea | the sun", "prefer", [3, 4, "|", 0, 1]),
        ("I wash it", "me | who washes it", "own", ["me", "|", "who", 1, "(+s)", 2]),
    ],
)
def test_a_meme_is_spelled_with_copies_and_comes_back_whole(sentence, meme, form, pieces):
    pair = Pair(sentence, meme, form=form)
    lexicon = Lexicon.build([pair], min_count=1)
    assert lexicon.pieces(pair) == [f"({form})", *pieces]
    assert spell(lexicon.decode(lexicon.encode(lexicon.pieces(pair))), words.split(sentence)) == meme


def test_a_rare_word_that_cannot_be_copied_is_unknown():
    pair = Pair("I ate", "eat | ate", form="own")
    lexicon = Lexicon.build([pair], min_count=2)
    assert lexicon.encode(lexicon.pieces(pair))[1] == UNKNOWN


def test_names_numbers_and_contractions_stay_whole():
    sentence = "Mr. O’Neil won't pay $4,000.50 for “ZX-4471b” at 10:30am... ok?!"
    assert "/".join(words.split(sentence)) == "Mr./O'Neil/won't/pay/$4,000.50/for/ZX-4471b/at/10:30am/.../ok/?!"


@settings(derandomize=True, max_examples=100)
@given(st.text("aZ9é .,:!'(|)\n-😭"))
def test_splitting_loses_no_letter_and_makes_no_mark_of_the_models_own(text):
    joined = "".join(words.split(text))
    assert [*filter(str.isalnum, joined)] == [*filter(str.isalnum, text)]
    assert not set(joined) & set("(|)")
