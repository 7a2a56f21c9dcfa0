import csv
import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def photo():
    """Makes a smooth picture that differs for each seed, and saves it if given a path."""

    def make(seed, path=None, size=(64, 48)):
        corners = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        picture = Image.fromarray(corners).resize(size, Image.Resampling.BICUBIC)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path)
        return picture

    return make


@pytest.fixture(scope="session")
def table():
    def write(path, rows, header=("image", "caption")):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([header, *rows])
        return path

    return write


@pytest.fixture(scope="session")
def lines():
    """Reads records.jsonl or dropped.jsonl of prepared data, as tuples of the given keys."""

    def read(data, name, *keys):
        entries = map(json.loads, (data.folder / f"{name}.jsonl").read_bytes().splitlines())
        return [tuple(entry[key] for key in keys) for entry in entries]

    return read


@pytest.fixture
def album(tmp_path, photo, table):
    """Forty pictures with two captions each."""
    for index in range(40):
        photo(index, tmp_path / "album" / f"{index}.png")
    rows = [(f"{index}.png", f"A {kind} of thing {index}.") for kind in ("photo", "view") for index in range(40)]
    return table(tmp_path / "album" / "captions.csv", rows).parent


@pytest.fixture
def files(tmp_path, photo):
    """Writes a source folder from names and contents: text, bytes, what JSON can hold, or `...` for a picture."""

    def write(contents):
        for seed, (name, content) in enumerate(contents.items()):
            path = tmp_path / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is ...:
                photo(seed, path)
            else:
                text = json.dumps(content) if isinstance(content, dict | list) else content
                path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "source"

    return write
