"""Fine-tuning SmolVLM, from a tiny random checkpoint."""

import csv

import numpy as np
import pytest
from PIL import Image

import captionzoo
from captionzoo import Captioner, UserError
from captionzoo.captions.looks import word_lights

CAPTIONS = ["RED Pear 🍐", "синий, Très Bleu"]
PICTURES = np.random.default_rng(0).integers(0, 64, (2, 24, 24, 3), "uint8") + np.uint8(
    [[[[190, 0, 0]]], [[[0, 0, 190]]]]
)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for index, pixels in enumerate(PICTURES):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    with (folder / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(f"{index}.png", caption, "train") for index, caption in enumerate(CAPTIONS)]
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    return folder


@pytest.fixture(scope="module")
def tuned(tiny_vlm, pairs, tmp_path_factory):
    """Has learned CAPTIONS by heart, in two sittings."""
    folder = tmp_path_factory.mktemp("runs") / "tuned"
    settings = {"backbone": str(tiny_vlm), "rank": 8, "learning_rate": 0.01, "xla": "off", "precision": "float32"}
    for first_step, steps in ((0, 2), (2, 200)):
        result = captionzoo.train("smolvlm", pairs, folder, preset="tiny", steps=steps, settings=settings)
        assert result.first_step == first_step
    return folder


def test_fine_tuning_keeps_case_emoji_and_scripts(tuned):
    captioner = Captioner.load(tuned)
    assert captioner.captions(PICTURES) == CAPTIONS
    [[best, *_]] = captioner.candidates(PICTURES[:1], prefix="ohwx")
    lights = dict(word_lights(captioner, PICTURES[0], best))
    assert list(lights) == CAPTIONS[0].split()
    assert lights["RED"].shape == (6, 6)
    with pytest.raises(UserError, match="ensemble"):
        Captioner.load([tuned, tuned])


def test_a_fine_tuned_run_is_evaluated_and_compared(tuned, pairs, tmp_path):
    assert captionzoo.evaluate(tuned, pairs, "train")["token_accuracy"] == 1
    for index, pixels in enumerate(np.random.default_rng(1).integers(0, 256, (2, 24, 24, 3), "uint8")):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    (tmp_path / "new.csv").write_text("image,caption,split\n0.png,a pear,test\n1.png,a plum,test\n")
    [figures] = captionzoo.compare([tuned], tmp_path / "page.html", tmp_path / "new.csv")
    assert figures["pictures"] == 2
    assert figures["token_accuracy"] < 0.5


@pytest.mark.slow
def test_a_fine_tuned_run_is_exported(tuned, pairs, tmp_path):
    import tensorflow as tf

    captionzoo.export(tuned, tmp_path / "export")
    serve = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"]
    files = [(pairs / f"{index}.png").read_bytes() for index in range(2)]
    assert [each.decode() for each in serve(images=tf.constant(files))["captions"].numpy()] == CAPTIONS
