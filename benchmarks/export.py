"""Whether a captioner's export gives the same pixels and captions as `caption`.

python benchmarks/export.py RUN PICTURE_OR_FOLDER...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import captionzoo
from captionzoo.data_pipeline.pictures import find_pictures
from captionzoo.exports.in_graph.pictures import load_square


def main(run: str, *named: str) -> None:
    captioner = captionzoo.Captioner.load(run)
    with tempfile.TemporaryDirectory() as folder:
        captionzoo.export(run, folder)
        model = tf.saved_model.load(folder)
    in_graph = tf.function(lambda data: load_square(data, captioner.preprocessing.loaded_size), autograph=False)

    def served(files: list[bytes]) -> list[str]:
        return [text.decode() for text in model.signatures["serving_default"](tf.constant(files))["captions"].numpy()]

    files, same_pixels = {}, 0
    for path in [path for each in map(Path, named) for path in (find_pictures(each) if each.is_dir() else [each])]:
        try:
            difference = np.abs(
                in_graph(tf.constant(path.read_bytes())).numpy().astype(int) - captioner.load_picture(path)
            )
        except (tf.errors.InvalidArgumentError, captionzoo.UserError):
            print(f"{path.name} is refused")
            continue
        files[path], same_pixels = path.read_bytes(), same_pixels + (not difference.any())
        if difference.any():
            print(f"{path.name} differs by up to {difference.max()} levels")
    contents = list(files.values())
    pairs = zip(files, served(contents), captioner.candidates(contents), strict=True)
    differing = [path.name for path, caption, found in pairs if caption != found[0].text]
    print(f"{len(files)} pictures: {same_pixels} with equal pixels, {len(differing)} with another caption", *differing)


if __name__ == "__main__":
    main(*sys.argv[1:])
