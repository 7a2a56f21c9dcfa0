"""SmolVLM as a captioner, on a tiny random checkpoint."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from captionzoo import Captioner
from captionzoo.checkpoints.run_folder import Run
from captionzoo.cli.main import main
from captionzoo.inference.captioner import DEFAULT_RUN
from captionzoo.inference.describers import load_describer
from captionzoo.inference.steering import Steering, log_softmax

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 24, 24, 3), "uint8") // np.uint8([[[[1]]], [[[8]]]])
BRIEFLY = {"max_length": 12}


@pytest.fixture(scope="module")
def captioner(tiny_vlm):
    return Captioner.load(model=str(tiny_vlm))


def test_the_default_is_pinned_to_what_fine_tuning_starts_from():
    run = Run.find(DEFAULT_RUN, "caption")
    files = run.pretrained_part
    assert run.architecture.load().presets["small"]["backbone"] == f"{files.name}@{files.revision}"


def test_a_caption_follows_the_picture_and_the_question_and_not_the_batch(captioner):
    short = captioner.captions(PICTURES, **BRIEFLY)
    assert short == [captioner.caption(picture, **BRIEFLY) for picture in PICTURES]
    others = [captioner.caption(PICTURES[0], **BRIEFLY | asked) for asked in ({"detail": "long"}, {"prompt": "Why?"})]
    assert len({*short, *others}) == 4
    assert captioner.caption(PICTURES[0], prefix="ohwx, ", suffix="#ad", **BRIEFLY) == f"ohwx, {short[0]} #ad"


def test_candidates_are_distinct_and_best_first(captioner):
    [found] = captioner.candidates(PICTURES[:1], beams=3, prompt="Why?", **BRIEFLY)
    assert len({each.text for each in found}) == len(found) > 1
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)


def test_a_search_that_has_enough_ends_there_with_the_score_of_its_tokens(captioner):
    *prompt, opener = captioner.prompt_tokens(captioner.questions["short"])
    vectors = captioner.model_inputs([captioner.load_picture(PICTURES[0])]).astype("float32")
    options = captioner.search_options(beams=1, length_penalty=0)
    steering = Steering(opener, is_enough=lambda tokens: tokens[2] > 0)
    [(tokens, score)] = captioner.decoder.search(prompt, options, 0, vectors, steering)
    assert np.count_nonzero(tokens) == 3
    [(log_probs, _)] = captioner.decoder.forced(prompt, [[opener, *tokens[:3]]], vectors)
    assert score == pytest.approx(log_probs.sum(), abs=0.02)


def test_guidance_favours_what_the_picture_adds_but_nothing_implausible():
    seeing, blind = np.log([[0.5, 0.49, 0.01], [0.9, 0.09999, 0.00001]])
    assert Steering(baseline=[5]).guided(np.array([seeing, blind])).argsort().tolist() == [2, 0, 1]


def test_guided_beams_score_as_two_prompts_that_are_read_apart(tiny_vlm, exact):
    captioner = Captioner.load(model=str(tiny_vlm))
    model, question = captioner.decoder, captioner.questions["short"]
    (*prompt, opener), baseline = captioner.prompt_tokens(question), captioner.prompt_tokens(question, False)[:-1]
    vectors = captioner.model_inputs([captioner.load_picture(PICTURES[0])]).astype("float32")
    steering = Steering(opener, lambda tokens: tokens[3] > 0, baseline)
    found = model.search(prompt, captioner.search_options(length_penalty=0, min_length=4), 0, vectors, steering)
    assert len(found) == 3
    for tokens, score in found:
        logits = [model.opened(each, [], vectors)[0].read_each([opener, *tokens[:3]], 0) for each in (prompt, baseline)]
        guided = log_softmax(steering.guided(np.array(logits)))
        assert score == pytest.approx(guided[range(4), tokens[:4]].sum(), abs=1e-3)


def test_smolvlm2_is_the_same_network_and_describes_for_posts(captioner, tiny_vlm, tmp_path):
    folder = shutil.copytree(tiny_vlm, tmp_path / "second")
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "smolvlm"}
    del config["text_config"]["hidden_act"]
    (folder / "config.json").write_text(json.dumps(config))
    assert load_describer(str(folder))(PICTURES[0]) == captioner.caption(PICTURES[0])


def test_the_command_writes_side_cars_without_importing_keras(captioner, tiny_vlm, tmp_path):
    Image.fromarray(PICTURES[0]).save(tmp_path / "red.png")
    expected = captioner.caption(PICTURES[0], detail="long", prefix="ohwx,", **BRIEFLY)
    words = ["caption", str(tmp_path), "--model", str(tiny_vlm), "--sidecars", "--max-length", "12"]
    words += ["--detail", "long", "--prefix", "ohwx,"]
    program = f"import sys; from captionzoo.cli.main import main; sys.exit(main({words}) or 'keras' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    assert (tmp_path / "red.txt").read_text("utf-8") == f"{expected}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--run", "bundled", "--detail", "long"], "one kind of caption"),
        (["--run", "bundled", "--model", "any/model"], "Leave out"),
        (["--prompt", "why " * 1000], "2,000 characters"),
        (["--endpoint", "http://127.0.0.1:1/v1"], "needs --model"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused_before_any_download(words, message, capsys):
    assert main(["caption", "photo.jpg", *words]) == 2
    assert message in capsys.readouterr().err
