import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from keras import ops

from captionzoo.runtime.precision import set_precision
from captionzoo.runtime.programs import LazyArray, Network, Program

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONZOO_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache" / "programs"
    set_precision("int8")


def product(kernel, identity="product", built=None):
    def network():
        if built is not None:
            built.append(identity)
        weights = {"kernel": LazyArray(kernel.shape, lambda: kernel)}
        return Network(lambda inputs: {"y": ops.matmul(inputs["x"], inputs["kernel"])}, weights)

    return Program("a product", identity, network, free_axes={"x": [0]})


def normal(*shape):
    return RNG.normal(size=shape).astype("float32")


@pytest.mark.parametrize("uneven", ["outlier", "mean"])
def test_int8_rounds_uneven_inputs_nearly_as_well_as_even_ones(uneven):
    kernel, inputs = normal(960, 256), normal(5, 960)
    inputs[:, : 1 if uneven == "outlier" else None] += 30
    found, exact = product(kernel)({"x": inputs})["y"], inputs @ kernel
    assert 1e-4 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 0.02


def test_a_row_is_rounded_the_same_alone_and_among_others():
    program, inputs = product(normal(512, 64)), normal(9, 512) * np.arange(1, 10, dtype="float32")[:, None] ** 3
    alone = program.map([{"x": row[None]} for row in inputs])
    np.testing.assert_allclose(np.concatenate([each["y"] for each in alone]), program({"x": inputs})["y"], rtol=1e-5)


def test_float32_is_exact_and_is_not_served_the_rounded_program():
    kernel, inputs = normal(512, 64), normal(2, 512)
    product(kernel)({"x": inputs})
    set_precision("float32")
    np.testing.assert_allclose(product(kernel)({"x": inputs})["y"], inputs @ kernel, atol=1e-4)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-1] + bytes([data[-1] ^ 64]), lambda _: b""]
)
def test_a_program_is_built_once_and_again_when_damaged(cache, damage):
    kernel, inputs, built = normal(8, 4), {"x": normal(2, 8)}, []
    first = product(kernel, built=built)(inputs)["y"]
    product(kernel, built=built)({"x": normal(5, 8)})
    assert len(built) == 1
    [path] = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(product(kernel, built=built)(inputs)["y"], first)
    assert (len(built), len(list(cache.iterdir()))) == (2, 1)


def test_programs_long_unused_are_dropped_and_other_files_are_not(cache):
    product(normal(8, 4), "old")({"x": normal(1, 8)})
    [old] = cache.iterdir()
    (cache / "mine.tflite").touch()
    for path in cache.iterdir():
        os.utime(path, (0, 0))
    product(normal(8, 4), "new")({"x": normal(1, 8)})
    assert not old.exists()
    assert (cache / "mine.tflite").exists()


def test_a_cache_that_cannot_be_made_only_costs_time(cache):
    cache.parent.write_text("a file")
    kernel, inputs = normal(8, 4), normal(2, 8)
    np.testing.assert_allclose(product(kernel)({"x": inputs})["y"], inputs @ kernel, atol=1e-5)


def test_what_does_not_convert_runs_on_xla_and_says_so(caplog):
    program = Program("own-model", None, lambda: Network(lambda inputs: {"y": ops.bitwise_and(inputs["x"], 6)}))
    with caplog.at_level(logging.WARNING):
        assert program({"x": np.int32([12])})["y"] == 4
    assert "own-model does not convert" in caplog.text


@pytest.mark.slow
def test_a_second_process_captions_the_same_without_keras_or_a_backend(scenes, scenes_run):
    script = (
        "import sys; from captionzoo.cli.main import main; main(sys.argv[1:]); "
        "print(*{'keras', 'tensorflow', 'jax'} & sys.modules.keys())"
    )
    line = [sys.executable, "-c", script, "caption", next(scenes.rglob("*.png")), "--run", scenes_run]
    first, second = (subprocess.run(line, capture_output=True, text=True, check=True) for _ in range(2))
    caption, imported = first.stdout.splitlines()
    assert "tensorflow" in imported
    assert (second.stdout, second.stderr) == (f"{caption}\n\n", "")
