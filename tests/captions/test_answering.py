import shutil
import subprocess
import sys

import numpy as np
import pytest

import captionzoo
from captionzoo import Captioner, UserError
from captionzoo.checkpoints.run_folder import Run


@pytest.fixture(scope="module")
def pictures(scenes):
    return sorted(scenes.rglob("*.png"))[:11]


def texts_and_scores(captioner, pictures, **search):
    found = [each for candidates in captioner.candidates(pictures, **search) for each in candidates]
    return [each.text for each in found], pytest.approx([each.score for each in found], abs=1e-3)


@pytest.mark.parametrize(
    "search", [{}, {"method": "random-beam", "top_p": 0.9}, {"method": "sample", "temperature": 2.0, "seed": 3}]
)
@pytest.mark.slow
def test_the_program_finds_what_your_own_keras_model_does(scenes_run, pictures, search):
    loaded = Captioner.load(scenes_run)
    own = Captioner(captionzoo.load_model(scenes_run), loaded.preprocessing)
    texts, scores = texts_and_scores(loaded, pictures, **search)
    assert (texts, scores.expected) == texts_and_scores(own, pictures, **search)
    assert not loaded.searcher.program(loaded.search_options()).uses_xla


def test_new_weights_are_not_answered_by_the_old_program(scenes_run, pictures, tmp_path):
    run = Run(shutil.copytree(scenes_run, tmp_path / "run"))
    before = Captioner.load(run.folder).caption(pictures[0])
    run.save_best({name: np.roll(array, 1, axis=0) for name, array in run.best_weights().items()})
    assert Captioner.load(run.folder).caption(pictures[0]) != before


@pytest.mark.slow
def test_an_ensemble_scores_by_the_mean_of_its_members_probabilities(scenes_run, prepared_scenes, pictures, tmp_path):
    captionzoo.train("cnn-lstm", prepared_scenes.folder, tmp_path / "lstm", preset="tiny", steps=20)
    ensemble = Captioner.load([scenes_run, tmp_path / "lstm"])
    [[best, *_]] = ensemble.candidates(pictures[:1], length_penalty=0)
    tokens = np.array([[1, *best.tokens]], "int32")
    chances = []
    for member in ensemble.members:
        batch = {"pictures": member.model_inputs([member.load_picture(pictures[0])])} | member.constants()
        odds = np.exp(
            member.model(batch | {"tokens": tokens, "positions": np.arange(tokens.size, dtype="int32")[None]})[0]
        )
        chances.append(odds[range(tokens.size), [*best.tokens, 2]] / odds.sum(axis=1))
    assert best.score == pytest.approx(np.log(np.mean(chances, axis=0)).sum(), abs=1e-2)


def test_an_ensemble_needs_one_vocabulary(scenes_run):
    with pytest.raises(UserError, match="different vocabularies"):
        Captioner.load([scenes_run, "bundled"])


def test_the_litert_exports_example_captions_alike_without_tensorflow(scenes_run, pictures, tmp_path):
    for _ in range(2):  # an earlier export is replaced
        captionzoo.export(scenes_run, tmp_path / "out", format="litert")
    for name in ("tensorflow", "keras", "captionzoo"):
        (tmp_path / "out" / f"{name}.py").write_text("raise ImportError")
    line = [sys.executable, tmp_path / "out" / "example.py", *pictures]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == Captioner.load(scenes_run).captions(pictures)
