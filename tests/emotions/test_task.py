import json
import shutil

import numpy as np
import pytest

from captionzoo import EmotionClassifier, UserError, evaluate, train
from captionzoo.checkpoints.run_folder import BUNDLED, Run
from captionzoo.cli.main import main
from captionzoo.evaluation.classification import classification_metrics
from captionzoo.inference.text_inputs import tokenize
from captionzoo.pretrained.text_encoders import TextEncoder

QUICK = {"precision": "float32", "xla": "off"}


class PlannedError(Exception):
    """Carries a job out of `train` before any step is taken."""


def planned(model, data, out, **options):
    def stop(job):
        raise PlannedError(job)

    with pytest.raises(PlannedError) as stopped:
        train(model, data, out, preset="tiny", adjust=stop, **options)
    return stopped.value.args[0]


def table(folder, rows):
    (folder / "rows.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return folder / "rows.csv"


def test_metrics_match_a_worked_example():
    figures = classification_metrics(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), ["a", "b", "unused"])
    assert (figures["accuracy"], figures["macro_f1"]) == (0.75, pytest.approx((4 / 5 + 2 / 3) / 2))
    assert figures["confusion"]["a"] == {"a": 2, "b": 1, "unused": 0}


def test_a_copy_of_the_training_table_is_scored_on_its_held_out_rows_only(trained, feelings, tmp_path):
    figures = evaluate(trained("text-cnn"), shutil.copy(feelings, tmp_path))
    assert (figures["rows"], figures["repeated_rows"]) == (12, 0)


def test_a_packed_run_can_be_evaluated(trained, feelings, tmp_path):
    Run(trained("text-cnn")).pack(tmp_path / "packed")
    assert evaluate(tmp_path / "packed", feelings)["rows"] == 12


def test_another_table_is_scored_whole_and_without_its_repeats(trained, tmp_path, caplog):
    rows = [("I AM GLAD about the bus!", "Joy"), ("so glad", "anger"), ("so scared", "fear"), ("ew", "disgust")]
    figures = evaluate(trained("text-cnn"), table(tmp_path, rows))
    assert (figures["rows"], figures["repeated_rows"]) == (3, 1)
    assert (figures["accuracy"], figures["accuracy_without_repeats"]) == (2 / 3, 1 / 2)
    assert "disgust" in caplog.text


def test_balancing_gives_each_label_the_same_weight_in_an_epoch(tmp_path):
    rows = [(f"row {n}", "rare" if n < 5 else "common" if n < 40 else "unwanted") for n in range(50)]
    settings = {"balance": True, "held_out": 0, "labels": "Rare, common"}
    batches = planned("text-cnn", table(tmp_path, rows), tmp_path / "run", settings=settings).training_batches
    epoch = [batches.batch(index) for index in range(batches.batches_per_epoch)]
    assert sum(np.bincount(each["labels"], each["row_weights"], 2) for each in epoch) == pytest.approx([20, 20])


def test_word_vectors_stay_fixed_and_cover_words_that_training_lacks(feelings, tmp_path):
    (tmp_path / "glove.txt").write_text("glad 1 2\ncheerful 3 4\n")
    settings = QUICK | {"vectors": tmp_path / "glove.txt"}
    for steps in (2, 4):  # the second call resumes
        train("text-cnn", feelings, tmp_path / "run", preset="tiny", steps=steps, settings=settings)
    classifier = EmotionClassifier.load(tmp_path / "run")
    (ids,) = tokenize(classifier.reader, ["glad cheerful bus"], classifier.max_tokens)
    assert classifier.trained.model.words.fixed.numpy()[ids].tolist() == [[1, 2], [3, 4], [0, 0]]


def test_a_frozen_encoders_vectors_are_computed_once(trained, feelings, encoders, tmp_path, monkeypatch):
    trained("frozen-encoder")
    monkeypatch.delattr(TextEncoder, "weights")
    job = planned("frozen-encoder", feelings, tmp_path, settings={"backbone": encoders["bert"]})
    assert "vectors" in job.training_batches.batch(0)


@pytest.mark.parametrize("model", ["text-cnn", "frozen-encoder"])
def test_fine_tuning_starts_from_the_run_and_keeps_its_labels(trained, tmp_path, model):
    data = table(tmp_path, [("over the moon", "JOY"), ("petrified", "fear")])
    settings = QUICK | {"learning_rate": 1e-6}
    train(model, data, tmp_path / "run", preset="tiny", steps=1, settings=settings, start_from=trained(model))
    texts = ["I am livid about the rent", "Now we are so glad about the dog"]
    before, after = (EmotionClassifier.load(run).probabilities(texts) for run in (trained(model), tmp_path / "run"))
    np.testing.assert_allclose(after, before, atol=1e-2)


def test_fine_tuning_refuses_a_new_label(trained, tmp_path):
    data = table(tmp_path, [("ew", "disgust"), ("yay", "joy")])
    with pytest.raises(UserError, match='has the label "disgust"'):
        train("text-cnn", data, tmp_path / "run", preset="tiny", start_from=trained("text-cnn"))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("text-cnn", {"settings": {"labels": "joy"}}, "two labels or more"),
        ("text-cnn", {"settings": {"labels": "joy,faer"}}, 'Did you mean "fear"'),
        ("text-cnn", {"settings": {"vectors": "absent.txt"}}, "no file absent.txt"),
        ("text-cnn", {"settings": {"filters": 0}}, "filters must be 1 or more"),
        ("text-cnn", {"reading": {"clean": "social"}}, "--clean does not apply"),
        ("bert", {"settings": {"vectors": "glove.txt"}}, "for a new text-cnn or bilstm"),
    ],
)
def test_a_wrong_setting_is_refused(feelings, tmp_path, model, options, message):
    with pytest.raises(UserError, match=message):
        train(model, feelings, tmp_path, preset="tiny", **options)


def test_the_command_prints_a_json_line_for_each_text(trained, capsys):
    assert main(["emotion", "I am livid", "so\nglad", "--run", str(trained("text-cnn")), "--json"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["text"], line["label"]) for line in lines] == [("I am livid", "anger"), ("so\nglad", "joy")]
    assert list(lines[0]) == ["text", "label", "scores"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "is empty"), ("a" * 100_001, "is too long"), ("\udce9", "is not valid")],
    ids=["empty", "long", "bytes"],
)
def test_the_command_names_a_text_that_it_cannot_take(capsys, text, cause):
    assert main(["emotion", "fine", text]) == 1
    assert f"Text 2 {cause}" in capsys.readouterr().err


def test_evaluate_prints_the_confusion_matrix(trained, feelings, capsys):
    assert main(["evaluate", str(trained("text-cnn")), "--data", str(feelings)]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["joy", "0", "0", "4"]


def test_the_bundled_classifier_loads_and_pins_its_encoder():
    run = Run(BUNDLED / "emotion")
    assert run.description.preprocessing["labels"] == ["anger", "fear", "joy", "neutral", "sadness"]
    assert len(run.description.preprocessing["encoder"]["revision"]) == 40
    assert run.load_model().count_params() * 4 < 5e6
