"""A captioner as one LiteRT file from pixels to tokens, with its vocabulary and an example that reads both."""

import shutil
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError
from captionzoo.exports.folders import writing_export
from captionzoo.inference.captioner import Captioner, takes_prompt
from captionzoo.runtime.programs import Network, NotConvertible, Program
from captionzoo.storage import write_json


def write_litert(run: Run, out: Path, about: dict[str, Any], **search: Any) -> dict[str, Any]:
    """Returns `about` with the names of the inputs and outputs, as stored beside the model."""
    if takes_prompt(run):
        raise UsageError("SmolVLM is too large for one LiteRT file. Leave out --format to export a SavedModel.")
    captioner = Captioner.load(run.folder)
    if "seed" in search:
        raise UsageError("A LiteRT export takes its seed as an input. Leave out --seed.")
    options = captioner.search_options(**search)
    preprocessing = captioner.preprocessing
    size = preprocessing.loaded_size if preprocessing.backbone else captioner.trained.config["picture_size"]

    def network() -> Network:
        searching = captioner.searcher.network(options)
        if not preprocessing.backbone:
            return searching
        seeing = captioner.backbone.network()

        def caption(inputs: dict[str, Any]) -> dict[str, Any]:
            features = seeing.function(inputs | {"inputs": inputs["pictures"]})["outputs"]
            return searching.function(inputs | {"pictures": features})

        return Network(caption, {**seeing.weights, **searching.weights})

    about = about | {"inputs": ["pictures", "seeds"], "outputs": ["tokens", "scores"]}
    with writing_export(out, about) as folder:
        signature = {"pictures": ("uint8", (1, size, size, 3)), "seeds": ("int32", (1,))}
        try:
            Program(run.name, None, network).write(dict(signature), folder / "model.tflite")
        except NotConvertible as error:
            raise UsageError(f"{run.name} does not convert to LiteRT ({error}). Export a SavedModel.") from error
        vocabulary = {
            "pieces": [piece.decode("latin-1") for piece in preprocessing.vocabulary.pieces()],
            "as_sentence": preprocessing.vocabulary.kind == "words",
            "picture_sizes": [preprocessing.loaded_size, size],
        }
        write_json(folder / "vocabulary.json", vocabulary)
        shutil.copyfile(Path(__file__).with_name("litert_example.py"), folder / "example.py")
    return about
