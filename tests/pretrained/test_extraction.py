import hashlib
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet
from safetensors.numpy import load_file, save_file

from captionzoo.data_pipeline.preparing.prepare import prepare
from captionzoo.errors import UserError
from captionzoo.pretrained.backbones import backbone_program, load_backbone, resolve_backbone
from captionzoo.pretrained.extraction import ensure_features, load_view


@pytest.fixture
def pictures(tmp_path):
    def picture(index):
        path = tmp_path / f"{index}.png"
        blocks = np.random.default_rng(index).integers(0, 256, (3, 3, 3), "uint8")
        Image.fromarray(blocks).resize((50, 30)).save(path)
        return SimpleNamespace(path=path, digest=hashlib.sha256(path.read_bytes()).hexdigest())

    return [picture(index) for index in range(34)]


def test_each_view_is_stored_under_its_picture_and_a_full_store_needs_no_model(tiny_model, pictures):
    folder = tiny_model("siglip")
    spec = resolve_backbone(str(folder))
    store = ensure_features(spec, pictures[:3] * 2, views=3)
    jobs = [(picture, view) for picture in pictures[:3] for view in range(3)]
    expected = load_backbone(spec)(np.stack([load_view(*job, spec.picture_size) for job in jobs])).numpy()
    found = store.read([picture.digest for picture, _ in jobs], [view for _, view in jobs])
    distances = np.linalg.norm((found[:, None] - expected).reshape(9, 9, -1), axis=-1)
    assert distances.argmin(axis=1).tolist() == list(range(9))
    np.testing.assert_allclose(found, expected, atol=0.1)

    shutil.rmtree(folder)
    ensure_features(spec, pictures[:3], views=3)


def test_a_changed_file_is_refused_and_the_work_before_it_is_kept(tiny_model, pictures):
    spec = resolve_backbone(str(tiny_model("timm_resnet")), grid=2)
    original = pictures[-1].path.read_bytes()
    shutil.copy(pictures[0].path, pictures[-1].path)
    with pytest.raises(UserError, match=r"33\.png has changed"):
        ensure_features(spec, pictures)

    pictures[-1].path.write_bytes(original)
    for finished in pictures[:32]:
        finished.path.unlink()
    assert ensure_features(spec, pictures).missing([(picture.digest, 0) for picture in pictures]) == []


def test_odd_views_are_mirrored_and_later_ones_differ_but_repeat(tmp_path):
    path = tmp_path / "dark_on_the_left.png"
    Image.linear_gradient("L").rotate(90).save(path)
    picture = SimpleNamespace(path=path, digest=hashlib.sha256(path.read_bytes()).hexdigest())
    views = [load_view(picture, view, 32) for view in range(6)]
    assert [view[:, 0].mean() > view[:, -1].mean() for view in views] == [False, True] * 3
    assert len({view.tobytes() for view in views}) == 6
    np.testing.assert_array_equal(views[1], views[0][:, ::-1])
    np.testing.assert_array_equal(views[4], load_view(picture, 4, 32))


def test_weights_that_do_not_fit_the_config_are_explained(tiny_model, pictures):
    with pytest.raises(UserError, match="do not fit"):
        ensure_features(resolve_backbone(str(tiny_model("vit", num_hidden_layers=3))), pictures)


def test_features_too_large_to_store_are_refused(tiny_model, pictures):
    folder = tiny_model("timm_resnet")
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"layer4.0.bn2.bias": np.full(8, 1e6, "float32")}, folder / "model.safetensors")
    with pytest.raises(UserError, match="not finite"):
        ensure_features(resolve_backbone(str(folder), grid=2), pictures)


@pytest.mark.parametrize("kind", ["vit", "siglip", "timm_resnet"])
def test_a_backbones_program_gives_what_its_layer_does(tiny_model, kind):
    spec = resolve_backbone(str(tiny_model(kind)), grid=2)
    pictures = np.random.default_rng(0).integers(0, 256, (3, spec.picture_size, spec.picture_size, 3), "uint8")
    program = backbone_program(spec)
    np.testing.assert_allclose(program(pictures), load_backbone(spec)(pictures), atol=1e-3, rtol=1e-3)
    assert not program.program.uses_xla


def test_pictures_inside_a_parquet_file_give_the_features_of_their_files(tiny_model, pictures, tmp_path):
    rows = [{"image": picture.path.read_bytes(), "caption": "x"} for picture in pictures]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "t.parquet", row_group_size=10)
    packed = prepare(tmp_path / "t.parquet", tmp_path / "out").pictures(range(len(pictures)))
    spec, digests = resolve_backbone(str(tiny_model("timm_resnet")), grid=2), [each.digest for each in pictures]
    store = ensure_features(spec, packed)
    from_packed = store.read(digests, [0] * len(digests))
    store.path.unlink()
    np.testing.assert_array_equal(from_packed, ensure_features(spec, pictures).read(digests, [0] * len(digests)))
