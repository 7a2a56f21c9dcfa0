import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import captionzoo
from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.evaluation.clipscore import ClipScorer
from captionzoo.trainers.losses import contrastive_loss

TEXTS = ["a dog runs", "cat", "a cat runs a dog runs a cat"]
# From transformers 5.27's CLIPModel and CLIPImageProcessor, for each picture with "A photo depicts" and each text.
CLIP_COSINES = [[0.5759, 0.5589, 0.5601], [0.5668, 0.5494, 0.5509], [0.5592, 0.5416, 0.5428]]


@pytest.fixture
def pictures(tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{number}.png" for number in range(3)]
    for path, size in zip(paths, [(40, 40), (90, 50), (47, 120)], strict=True):
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype="uint8")).resize(size).save(path)
    return paths


@pytest.fixture
def tiny_clip(tiny_model):
    """SigLIP's weights, but for the parts in which the two differ."""
    folder = tiny_model("siglip", model_type="clip", projection_dim=6)
    kept, rng = load_file(folder / "model.safetensors"), np.random.RandomState(0)
    kept = {name: weight for name, weight in kept.items() if ".head." not in name and "embedding.bias" not in name}
    shapes = {"embeddings.class_embedding": [8], "embeddings.position_embedding.weight": [26, 8]}
    shapes |= {"pre_layrnorm.weight": [8], "pre_layrnorm.bias": [8]}
    shapes = {f"vision_model.{name}": shape for name, shape in shapes.items()}
    shapes |= {"visual_projection.weight": [6, 8], "text_projection.weight": [6, 8]}
    added = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    save_file(kept | added, folder / "model.safetensors")
    return folder


def test_clip_gives_transformers_cosines_scaled_and_clamped(tiny_clip, pictures):
    scores = ClipScorer(tiny_clip).scores([path for path in pictures for _ in TEXTS], TEXTS * 3)
    assert scores == pytest.approx(2.5 * np.maximum(CLIP_COSINES, 0).ravel(), abs=5e-3)


def test_a_model_without_two_towers_is_no_scorer(tiny_model):
    with pytest.raises(UserError, match="must be a CLIP or a SigLIP"):
        ClipScorer(tiny_model("vit"))


def test_plain_captions_are_scored_with_or_without_references(tiny_model, pictures, tmp_path, capsys):
    siglip, lines = tiny_model("siglip"), [f"{path.name}\t{text}\n" for path, text in zip(pictures, TEXTS, strict=True)]
    (tmp_path / "bare.tsv").write_text("".join(lines))
    (tmp_path / "headed.tsv").write_text("".join(["image\tcaption\n", *lines]))
    scorer = ClipScorer(siglip)
    expected = scorer.scores(pictures, TEXTS).mean()
    assert scorer.scaled(np.array(-0.1)) == -0.25
    for name, *more in (["bare.tsv"], ["headed.tsv"], ["bare.tsv", "--references", str(tmp_path / "headed.tsv")]):
        assert main(["score", str(tmp_path / name), "--metric=CLIPScore", f"--scorer={siglip}", "--json", *more]) == 0
        figures = json.loads(capsys.readouterr().out)
        assert (figures["clipscore"], figures["clipscore_model"]) == (pytest.approx(expected), str(siglip))
    pictures[1].unlink()
    with pytest.raises(UserError, match=r"row 2.*--images"):
        captionzoo.score(tmp_path / "bare.tsv", scorer=siglip)


def test_the_contrastive_loss_goes_both_ways_and_ignores_filler_rows():
    logits = np.array([[2, 0, 9], [3, 1, 9], [9, 9, 9]], "float32")
    sums = contrastive_loss(logits, {"row_weights": np.array([1, 1, 0], "float32")}, smoothing=0.1, training=False)
    expected = sum(np.log1p(np.exp(wrong - right)) for right, wrong in [(2, 0), (1, 3), (2, 3), (1, 0)])
    assert [float(each) for each in sums] == pytest.approx([expected, 4, 2, 2])


def test_fine_tuning_parts_right_pairs_from_wrong_ones_that_it_never_saw(tiny_model, tmp_path):
    rng, rows = np.random.default_rng(0), ["image,caption,split"]
    for number in range(24):
        pixels = rng.integers(60, size=(8, 8, 3), dtype="uint8")
        pixels[..., number % 2] += 190
        Image.fromarray(pixels).resize((40, 40)).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{TEXTS[number % 2]},{'train' if number < 16 else 'test'}")
    (table := tmp_path / "pairs.csv").write_text("\n".join(rows))
    settings, run = {"backbone": tiny_model("siglip"), "xla": "off"}, tmp_path / "run"
    captionzoo.train("scorer", table, run, preset="tiny", steps=300, settings=settings, reading={"workers": 0})
    figures = captionzoo.evaluate(run, table)
    assert figures["after"]["gap"] > max(figures["before"]["gap"], 0) + 0.05
    held_out = [tmp_path / f"{number}.png" for number in range(16, 24)]
    assert ClipScorer(run).scores(held_out, TEXTS[:2] * 4).mean() == pytest.approx(figures["after"]["right"], abs=1e-4)
