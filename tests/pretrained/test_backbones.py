import json
import shutil
import subprocess
import sys
from dataclasses import asdict

import keras
import numpy as np
import pytest
import tensorflow as tf

from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.errors import UserError
from captionzoo.pretrained.backbones import load_backbone, load_text_tower, resolve_backbone

# What PyTorch gives for the same tiny models and inputs, through `reference_features` in benchmarks/parity.py.
PYTORCH_FINGERPRINTS = {
    "vit": [-5.2161, -1.7071, 8.4456],
    "dinov2": [3.043, 0.6998, 8.2664],
    "siglip": [17.0743, -6.1046, 4.9791],
    "resnet": [-4.275, 3.5822, 11.6449],
    "timm_resnet": [2.3227, 9.5348, -9.8298],
}
PYTORCH_TEXT_FINGERPRINT = [-13.8537, -0.4761, -11.9345]


def fingerprint(features):
    return np.random.RandomState(1).normal(size=(3, np.size(features))) @ np.ravel(features)


def noise(spec, count=2):
    return np.random.RandomState(0).randint(0, 256, (count, spec.picture_size, spec.picture_size, 3), "uint8")


@pytest.mark.parametrize("family", PYTORCH_FINGERPRINTS)
def test_features_match_pytorch(tiny_model, family):
    spec = resolve_backbone(str(tiny_model(family)), grid=2)
    features = load_backbone(spec)(noise(spec)).numpy()
    assert features.shape == (2, spec.tokens, spec.width)
    np.testing.assert_allclose(fingerprint(features), PYTORCH_FINGERPRINTS[family], atol=3e-4)


@pytest.mark.parametrize("family", ["siglip", "resnet"])
def test_half_precision_is_used_only_when_asked_for(tiny_model, family):
    spec = resolve_backbone(str(tiny_model(family)), grid=2)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        full, half = (load_backbone(spec, dtype)(noise(spec)).numpy() for dtype in ("float32", "mixed_bfloat16"))
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(fingerprint(full), PYTORCH_FINGERPRINTS[family], atol=3e-4)
    assert half.dtype == np.float32
    assert 0 < np.linalg.norm(half - full) / np.linalg.norm(full) < 0.05


@pytest.mark.slow
def test_saved_model_runs_with_tensorflow_alone_at_any_batch_size(tiny_model, tmp_path):
    specs = [resolve_backbone(str(tiny_model(family)), grid=2) for family in ("siglip", "resnet")]
    module = tf.Module()
    module.backbones = [load_backbone(spec) for spec in specs]
    signature = [tf.TensorSpec((None, spec.picture_size, spec.picture_size, 3), "uint8") for spec in specs]
    module.serve = tf.function(
        lambda first, second: tf.stack([module.backbones[0](first), module.backbones[1](second)]), signature
    )
    tf.saved_model.save(module, tmp_path / "saved")
    pictures = [noise(spec, count=3) for spec in specs]
    np.savez(tmp_path / "pictures.npz", *pictures)
    script = (
        "import sys; sys.modules['captionzoo'] = None; import numpy as np, tensorflow as tf;"
        "saved = tf.saved_model.load('saved'); np.save('features.npy', saved.serve(*np.load('pictures.npz').values()))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = [backbone(batch) for backbone, batch in zip(module.backbones, pictures, strict=True)]
    np.testing.assert_allclose(np.load(tmp_path / "features.npy"), expected, atol=1e-4)


def test_text_tower_matches_pytorch_whatever_the_case_punctuation_and_length(tiny_model):
    embed = load_text_tower(resolve_backbone(str(tiny_model("siglip"))), "float32")
    texts = ["A dog, <RUNS>!", "cat " * 50]
    np.testing.assert_allclose(fingerprint(embed(texts)), PYTORCH_TEXT_FINGERPRINT, atol=3e-4)
    np.testing.assert_allclose(embed(texts * 10), np.tile(embed(texts), (10, 1)), atol=1e-5)
    assert embed([]).shape == (0, 8)


def test_only_siglip_has_a_text_tower(tiny_model):
    for name in (str(tiny_model("vit")), "inception-v3"):
        with pytest.raises(UserError, match="no text tower"):
            load_text_tower(resolve_backbone(name))


def test_inception_from_a_weights_file_matches_keras(tmp_path):
    model = keras.applications.InceptionV3(include_top=False, weights=None)
    for layer in model.layers:  # keeps the signal of random weights from fading
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.moving_variance.assign(np.full(layer.moving_variance.shape, 0.4))
    model.save_weights(tmp_path / "inception.weights.h5")
    spec = resolve_backbone(str(tmp_path / "inception.weights.h5"), grid=8)
    pictures = noise(spec, count=1)
    patches = model(keras.applications.inception_v3.preprocess_input(pictures.astype("float32"))).numpy()
    patches = patches.reshape(1, 64, spec.width)
    expected = np.concatenate([patches.mean(axis=1, keepdims=True), patches], axis=1)
    assert np.linalg.norm(load_backbone(spec)(pictures) - expected) < 1e-4 * np.linalg.norm(expected)


def test_failed_inception_download_is_explained_and_leaves_stdout_clean(monkeypatch, capsys):
    def fail_as_keras_does(**_):
        print("Downloading data")
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.applications, "InceptionV3", fail_as_keras_does)
    with pytest.raises(UserError, match=r"URL fetch failure.*\.h5"):
        load_backbone(resolve_backbone("inception-v3"), "mixed_bfloat16")
    assert capsys.readouterr().out == ""
    assert keras.config.dtype_policy().name == "float32"


def test_spec_survives_json(tiny_model):
    spec = resolve_backbone(str(tiny_model("dinov2")))
    assert BackboneSpec(**json.loads(json.dumps(asdict(spec)))) == spec


def test_other_preprocessing_gets_another_store_and_a_moved_folder_keeps_its_own(tiny_model, tmp_path):
    folder = tiny_model("vit")
    before = resolve_backbone(str(folder))
    (folder / "notes.json").write_text("{}")
    moved = resolve_backbone(str(shutil.copytree(folder, tmp_path / "moved")))
    assert FeatureStore(moved).path == FeatureStore(before).path

    (folder / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert FeatureStore(resolve_backbone(str(folder))).path != FeatureStore(before).path
    with pytest.raises(UserError, match="has changed"):
        load_backbone(before)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("vit", {"model_type": "bert"}, '"bert" model'),
        ("timm_resnet", {"architecture": "resnet50d"}, '"resnet50d" model'),
        ("resnet", {"downsample_in_bottleneck": True}, "downsample_in_bottleneck"),
        ("resnet", {"hidden_act": "gelu"}, "hidden_act"),
        ("dinov2", {"use_swiglu_ffn": True}, "use_swiglu_ffn"),
        ("vit", {"patch_size": None}, "incomplete"),
    ],
)
def test_unsupported_models_are_refused_by_their_config(tiny_model, family, settings, message):
    with pytest.raises(UserError, match=message):
        resolve_backbone(str(tiny_model(family, **settings)))


@pytest.mark.parametrize("grid", [0, 6])
def test_grid_must_fit_the_patches(tiny_model, grid):
    with pytest.raises(UserError, match="from 1 to 5"):
        resolve_backbone(str(tiny_model("vit")), grid)
