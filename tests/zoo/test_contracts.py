"""What our captioners must do beyond the importable contract, which test_generators.py runs."""

import os
import subprocess
import sys
from dataclasses import fields, replace

import keras
import numpy as np
import pytest

from captionzoo.data_pipeline.batching.packing import pack_texts
from captionzoo.decoding.options import SearchOptions
from captionzoo.inference.search import Search
from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.losses import next_token_loss
from captionzoo.trainers.objectives import Supervised
from captionzoo.trainers.replica import Replica
from captionzoo.zoo.registry import ARCHITECTURES, PRESETS

CAPTIONERS = [name for name, entry in ARCHITECTURES.items() if entry.task == "caption" and not entry.own_task]
TEXTS = [[4, 5, 6, 7], [8, 9], [10, 4, 11]]
VOCABULARY = 12


def config_for(name, preset="tiny", **changes):
    kind = ARCHITECTURES[name].load()
    own = {
        item.name: kind.presets[preset][item.name] for item in fields(kind.Config) if item.name in kind.presets[preset]
    }
    return kind.Config(**own | {"vocabulary_size": VOCABULARY} | changes)


def create(name, precision="float32", **changes):
    keras.utils.set_random_seed(0)
    return ARCHITECTURES[name].load().create(config_for(name, **changes), precision)


def batch_for(model, rows, length=12):
    example = model.example_batch()["pictures"]
    pictures = np.random.default_rng(0).integers(0, 256, (len(rows), *example.shape[1:])).astype(example.dtype)
    return pack_texts(rows, length, 99) | {"pictures": pictures, "fourier": model.config.fourier()}


def loss_of(model, batch):
    return [float(total) for total in next_token_loss(model(batch), batch, smoothing=0.1, training=False)]


@pytest.fixture(scope="module", params=CAPTIONERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return create(name)


@pytest.mark.parametrize("preset", [*PRESETS, "frozen"])
def test_every_preset_is_a_valid_config(name, preset):
    assert config_for(name, preset).fourier().ndim == 2


@pytest.mark.parametrize(
    "source", [{"source": "pixels"}, {"source": "backbone", "backbone_grid": 2, "backbone_width": 24}]
)
def test_every_picture_source_reaches_the_logits(name, source):
    model = create(name, **source)
    logits = model(batch_for(model, [TEXTS[:1]] * 2)).numpy()
    assert logits.shape == (2, 12, VOCABULARY)
    assert np.abs(logits[0] - logits[1]).max() > 1e-4


@pytest.mark.parametrize("beams", [3, 13])
@pytest.mark.slow
def test_a_search_scores_its_texts_as_teacher_forcing_does(name, beams):
    model, options = create(name), SearchOptions(beams=beams, min_length=5, max_length=5, length_penalty=0)
    batch = batch_for(model, [[], []])
    constants = {"fourier": batch["fourier"]}
    search = Search(name, None, lambda: (model, constants))
    for row, found in enumerate(search({"pictures": batch["pictures"]}, options, np.zeros(2, "int32"))):
        assert len(found) == beams
        for tokens, score in found:
            forced = pack_texts([[tokens[:5].tolist()]], 6, 99) | {"pictures": batch["pictures"][row : row + 1]}
            sums = next_token_loss(model(forced | constants), forced, smoothing=0, training=False)
            assert score == pytest.approx(-float(sums.loss), abs=1e-4)


def test_packed_captions_do_not_see_each_other(model):
    apart = np.sum([loss_of(model, batch_for(model, [[text]])) for text in TEXTS], axis=0)
    assert loss_of(model, batch_for(model, [TEXTS])) == pytest.approx(apart, rel=1e-5)


def test_padding_changes_no_loss(model):
    tight = loss_of(model, batch_for(model, [TEXTS], length=12))
    assert loss_of(model, batch_for(model, [TEXTS, [], []], length=20)) == pytest.approx(tight, rel=1e-5)
    assert (tight[1], tight[3]) == (12, 3)


@pytest.mark.slow
def test_one_batch_is_learned_under_xla_and_captioned_alike_alone_and_together(name):
    model = create(name)
    batch = batch_for(model, [[text] for text in TEXTS], length=8)
    learner = Replica(model, Supervised(next_token_loss, 0.1), replace(TrainingConfig(), xla="on"))
    for _ in range(120):
        learner.step([batch], 3e-3)
    search = Search(name, None, lambda: (model, {"fourier": batch["fourier"]}), use_xla=True)
    options = SearchOptions(max_length=6)
    together = search({"pictures": batch["pictures"]}, options, np.zeros(3, "int32"))
    [alone] = search({"pictures": batch["pictures"][1:2]}, options, np.zeros(1, "int32"))
    assert [np.trim_zeros(beams[0][0]).tolist() for beams in together] == TEXTS
    for (tokens, score), (batched_tokens, batched_score) in zip(alone, together[1], strict=True):
        assert (tokens.tolist(), score) == (batched_tokens.tolist(), pytest.approx(batched_score, abs=1e-4))


@pytest.mark.slow
def test_keras_files_reload_in_a_new_process(tmp_path):
    for name in CAPTIONERS:
        model = create(name)
        model.save(tmp_path / f"{name}.keras")
        np.save(tmp_path / f"{name}.npy", model(model.example_batch()))
    script = (
        "import sys, keras, numpy as np\n"
        "from captionzoo.zoo.registry import architecture\n"
        "for name in sys.argv[1:]:\n"
        "    architecture(name).load()\n"
        "    model = keras.saving.load_model(f'{name}.keras')\n"
        "    np.testing.assert_allclose(model(model.example_batch()), np.load(f'{name}.npy'), atol=1e-6)\n"
    )
    done = subprocess.run([sys.executable, "-c", script, *CAPTIONERS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_bfloat16_is_right_under_xlas_stock_flags():
    """They are in force when a program has used TensorFlow before it trains."""
    script = (
        "import numpy as np, tensorflow as tf\n"
        "from captionzoo.zoo.captioner import CaptionerConfig, PictureGrid\n"
        "tf.keras.config.set_dtype_policy('mixed_bfloat16')\n"
        "config = CaptionerConfig()\n"
        "grid, pictures = PictureGrid(config), np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), 'uint8')\n"
        "eager = np.float32(grid(pictures, config.fourier()))\n"
        "compiled = np.float32(tf.function(grid, jit_compile=True)(pictures, config.fourier()))\n"
        "assert np.abs(compiled - eager).max() < 0.1\n"
    )
    stock = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    done = subprocess.run([sys.executable, "-c", script], env=stock, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
