from collections import Counter

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.readers.labelled import TIDYING, Example, read_labelled, split_examples, tidy
from captionzoo.data_pipeline.readers.word_vectors import read_word_vectors
from captionzoo.errors import UserError

TABLE = "text,label\nGood,joy\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    return folder


def test_spacing_that_tells_a_rows_source_is_evened_out(tmp_path):
    write(tmp_path, {"a.csv": 'Emotion,Text\nneutral," Well , I ’ m here . "\njoy,"Well, I\'m here."\n'})
    assert {example.text for example in read_labelled(tmp_path / "a.csv")} == {"Well, I'm here."}


@settings(derandomize=True, deadline=None)
@given(st.text("as t'’.,\n\t\xa0\u3000é"))
def test_the_graph_tidies_as_python_does(text):
    in_graph = tf.constant(text)
    for pattern, replacement in TIDYING:
        in_graph = tf.strings.regex_replace(in_graph, pattern, replacement)
    assert in_graph.numpy().decode() == tidy(text)


def test_labels_stay_as_typed_and_merge_across_case(tmp_path, caplog):
    write(tmp_path, {"a.csv": "text;label\na;Joy\nb;joy\nc;joy \nd;NA\ne;007\nf;\n"})
    assert [example.label for example in read_labelled(tmp_path / "a.csv")] == ["joy", "joy", "joy", "NA", "007"]
    assert "a.csv row 7" in caplog.text


def test_columns_can_be_named(tmp_path):
    write(tmp_path, {"a.csv": "body,mood,part\nHello,calm,Dev\n"})
    found = read_labelled(tmp_path / "a.csv", text_column="body", label_column="mood", split_column="part")
    assert found == [Example("Hello", "calm", "validation")]


def test_a_folders_tables_give_their_splits_by_name(tmp_path):
    write(tmp_path, dict.fromkeys(["data_train.csv", "Dev.csv", "test.csv", "latest.csv", "~$test.xlsx"], TABLE))
    assert sorted(example.split for example in read_labelled(tmp_path)) == ["test", "train", "validation"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.md": ""}, "holds no table"),
        ({"a.csv": "text,label\n"}, "no row with both"),
        ({"a.csv": "text,mood\nHi,calm\n"}, "--label-column"),
        ({"a.csv": "text,label,split\nHi,calm,later\n"}, 'a.csv row 2: the split "later" is not'),
        ({"train.csv": TABLE, "train (old).csv": TABLE}, "could each be the train split"),
        ({"train_test.csv": TABLE}, "two splits"),
        ({"dialogues_text.txt": "Hi __eou__\n"}, "no dialogues_emotion.txt"),
        ({"dialogues_text.txt": "Hi __eou__\n", "dialogues_emotion.txt": "0\n0\n"}, "has 1 lines"),
        ({"dialogues_text.txt": "Hi __eou__\n", "dialogues_emotion.txt": "7\n"}, 'line 1: "7"'),
    ],
)
def test_an_unclear_source_is_refused_with_its_cause(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read_labelled(write(tmp_path, files))


def test_dailydialog_gives_each_utterance_and_skips_a_miscounted_dialogue(tmp_path, caplog):
    dialogues = "We won ! __eou__ I ’ m off . __eou__\nOne . __eou__ Two . __eou__\n"
    write(tmp_path, {"dialogues_text.txt": dialogues, "dialogues_emotion.txt": "4 0 \n1 \n"})
    assert read_labelled(tmp_path) == [Example("We won!", "joy", None), Example("I'm off.", "neutral", None)]
    assert "dialogues_text.txt line 2" in caplog.text

    write(tmp_path / "test", {"dialogues_test.txt": "Oh no . __eou__\n", "dialogues_emotion_test.txt": "5 \n"})
    assert read_labelled(tmp_path) == [Example("Oh no.", "sadness", "test")]


def test_isear_loses_its_line_marks_and_non_answers(tmp_path):
    rows = [
        "1|2|fear|[ When the lift á stopped.]|1|",
        "1|1|joy|We met and á|talked.|1|",
        "1|7|guit|Nothing I said was true.|1|",
        "1|6|shame|[ No response.]|1|",
    ]
    write(tmp_path, {"isear.csv": "\n".join(["ID|EMOT|Field1|SIT|STATE|", *rows])})
    found = [example[:2] for example in read_labelled(tmp_path / "isear.csv")]
    assert found == [("When the lift stopped.", "fear"), ("We met and", "joy"), ("Nothing I said was true.", "guilt")]


def test_carved_splits_keep_repeats_together_and_ignore_row_order():
    examples = [Example(f"{word} {n}", f"label {n % 2}", None) for n in range(40) for word in ("row", "ROW,")]
    splits = split_examples(examples, 0.1)
    assert splits == split_examples(examples[::-1], 0.1)
    for side in ("validation", "test"):
        assert Counter(example.label for example in splits[side]) == {"label 0": 4, "label 1": 4}
    assert sum(len({example.digest for example in side}) for side in splits.values()) == 40


def test_a_given_test_split_is_left_alone():
    examples = [Example(f"row {n}", "joy", "train" if n else "test") for n in range(21)]
    assert [len(side) for side in split_examples(examples, 0.1).values()] == [18, 2, 1]


def test_word_vectors_skip_a_header_and_name_a_broken_line(tmp_path):
    write(tmp_path, {"good.vec": "3 2\nthe 1 2\n. . . 3 4\ncafé 5 6 \n", "bad.txt": "the 1 2\ndog 3\n"})
    vectors = read_word_vectors(tmp_path / "good.vec", {"."})
    assert {word: vector.tolist() for word, vector in vectors.items()} == {"the": [1, 2], "café": [5, 6]}
    with pytest.raises(UserError, match="line 2"):
        read_word_vectors(tmp_path / "bad.txt", ())
