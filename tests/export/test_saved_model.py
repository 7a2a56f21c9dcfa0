"""What the export of every captioner in the registry must do."""

import gc
import json
import subprocess
import sys
from dataclasses import asdict, fields

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from PIL import Image

from captionzoo.checkpoints.run_folder import Description, Run
from captionzoo.checkpoints.weights import weight_arrays
from captionzoo.cli.main import main
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.data_pipeline.vocabulary import Vocabulary
from captionzoo.errors import UserError
from captionzoo.exports.folders import check_destination
from captionzoo.exports.saved_model import STRINGS, write_saved_model
from captionzoo.inference.captioner import Captioner
from captionzoo.pretrained.backbones import resolve_backbone
from captionzoo.zoo.registry import ARCHITECTURES

CAPTIONERS = [name for name, entry in ARCHITECTURES.items() if entry.task == "caption" and not entry.own_task]
CLIENT = """
import json, sys
sys.modules["captionzoo"] = sys.modules["tensorflow_text"] = sys.modules["PIL"] = None
import tensorflow as tf
files = [tf.io.read_file(name) for name in json.loads(sys.argv[1])]
for folder in sys.argv[2:]:
    model = tf.saved_model.load(folder)
    def ask(images):
        answer = model.signatures["serving_default"](images=tf.convert_to_tensor(images, tf.string))
        return [[text.decode(), float(score)] for text, score in zip(answer["captions"].numpy(), answer["scores"])]
    try:
        error = ask([files[0], b"<html>"])
    except tf.errors.InvalidArgumentError as refusal:
        error = refusal.message
    print(json.dumps({"all": ask(files), "alone": ask(files[-1:]), "none": ask([]), "error": error}))
"""


def small_resnet(folder):
    folder.mkdir()
    rng, weights = np.random.default_rng(0), {}
    for place, number, inputs in [("", 1, 3), ("layer1.0.", 1, 8), ("layer1.0.", 2, 8)]:
        weights[f"{place}conv{number}.weight"] = rng.normal(0, 0.3, (8, inputs, 3, 3))
        weights |= {
            f"{place}bn{number}.{part}": np.ones(8) for part in ("weight", "bias", "running_mean", "running_var")
        }
    for stage in (2, 3, 4):
        weights |= {
            name.replace("r1", f"r{stage}"): weights[name] for name in list(weights) if name.startswith("layer1")
        }
        for name in [name for name in weights if name.startswith(("layer1.0.conv1", "layer1.0.bn1"))]:
            renamed = name.replace("r1", f"r{stage}").replace("conv1", "downsample.0").replace("bn1", "downsample.1")
            weights[renamed] = weights[name]
    safetensors.numpy.save_file(
        {name: value.astype("float32") for name, value in weights.items()}, folder / "model.safetensors"
    )
    pixels = {"input_size": [3, 64, 64], "mean": [0.5] * 3, "std": [0.25] * 3}
    (folder / "config.json").write_text(
        json.dumps({"architecture": "resnet10", "num_features": 8, "pretrained_cfg": pixels})
    )
    return resolve_backbone(str(folder), grid=2)


def untrained_run(folder, name, backbone):
    vocabulary, kind = (
        Vocabulary.build(["a red café is near my dog's ball, I see"], coverage=1),
        ARCHITECTURES[name].load(),
    )
    settings = {item.name: kind.presets["tiny"].get(item.name, item.default) for item in fields(kind.Config)}
    if backbone:
        settings |= {"source": "backbone", "backbone_grid": backbone.grid, "backbone_width": backbone.width}
    config = kind.Config(**settings | {"vocabulary_size": len(vocabulary)})
    preprocessing = CaptionPreprocessing(vocabulary, backbone.picture_size if backbone else 48, backbone, 6)
    keras.utils.set_random_seed(0)
    run = Run(folder)
    with run.claimed():
        run.begin(Description(name, "tiny", "", {}, asdict(config), {}, {}, "", preprocessing.to_json()))
        run.save_best({name: 3 * value for name, value in weight_arrays(kind.create(config)).items()})
    return run


@pytest.fixture(scope="module")
def photos(scenes, tmp_path_factory):
    paths = sorted(scenes.rglob("*.png"))[:4]
    turned, exif = tmp_path_factory.mktemp("photos") / "phone.jpg", Image.Exif()
    exif[0x0112] = 6
    Image.open(paths[0]).resize((640, 480)).save(turned, exif=exif)
    return [str(path) for path in (*paths, turned)]


@pytest.fixture(scope="module")
def served(photos, tmp_path_factory):
    """For each architecture, its run and its export's answers in a process without captionzoo. One has a backbone."""
    folder = tmp_path_factory.mktemp("exports")
    backbones = {CAPTIONERS[-1]: small_resnet(folder / "resnet")}
    runs = [untrained_run(folder / name, name, backbones.get(name)) for name in CAPTIONERS]
    exports = [f"{run.folder}-saved" for run in runs]
    for run, out in zip(runs, exports, strict=True):
        assert main(["export", str(run.folder), "--out", out, "--beams", "2"]) == 0
    done = subprocess.run([sys.executable, "-c", CLIENT, json.dumps(photos), *exports], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(CAPTIONERS, zip(runs, map(json.loads, done.stdout.splitlines()), strict=True), strict=True))


@pytest.mark.parametrize("name", CAPTIONERS)
@pytest.mark.slow
def test_the_export_gives_the_runs_captions_at_any_batch_size(served, photos, name):
    run, answers = served[name]
    best = [found[0] for found in Captioner.load(run.folder).candidates(photos, beams=2)]
    wanted = [[each.text, pytest.approx(each.score, abs=1e-4)] for each in best]
    assert len({round(each.score, 3) for each in best}) > 1
    assert (answers["all"], answers["alone"], answers["none"]) == (wanted, wanted[-1:], [])
    assert "images[1] is not a JPEG" in answers["error"]


@pytest.mark.slow
def test_mistakes_leave_no_folder(served, tmp_path, capsys):
    run, _ = served[CAPTIONERS[0]]
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert "is not a run" in capsys.readouterr().err
    assert main(["export", str(run.folder), "--out", str(tmp_path / "out"), "--temperature", "0.5"]) == 2
    assert not any(tmp_path.iterdir())


def repeater(times):
    count = tf.Variable(times)

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(texts):
        return {"echoes": tf.repeat(texts, count)}

    return serve


def echoes(folder):
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    gc.collect()  # the signature must work on its own
    return len(serve(texts=tf.constant(["a"]))["echoes"])


def test_an_earlier_export_is_replaced_only_by_a_whole_one(tmp_path, monkeypatch):
    out = tmp_path / "out"
    write_saved_model(repeater(1), out, {})
    assert write_saved_model(repeater(2), out, {}) == {"inputs": ["texts"], "outputs": ["echoes"]}

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("captionzoo.exports.folders.write_versioned", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_saved_model(repeater(3), out, {})
    assert (echoes(out), list(tmp_path.iterdir())) == (2, [out])


def test_a_users_files_are_never_replaced(tmp_path):
    write_saved_model(repeater(1), tmp_path / "out", {})
    notes = tmp_path / "out" / "notes.txt"
    notes.write_text("mine")
    for destination in (tmp_path, notes.parent, notes):
        with pytest.raises(UserError, match="--out"):
            check_destination(destination)
    assert notes.read_text() == "mine"
