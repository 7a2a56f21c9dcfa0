"""The zoo's models as Keras models. Importing this module lets `keras.saving.load_model` find their classes."""

from pathlib import Path

import keras

from captionzoo.checkpoints.run_folder import Run
from captionzoo.zoo.contracts import ZooModel
from captionzoo.zoo.registry import ARCHITECTURES

for _architecture in ARCHITECTURES.values():
    _architecture.load()


def load_model(source: str | Path) -> ZooModel:
    """The model of a run, with its best weights, or in a .keras file."""
    return keras.saving.load_model(source) if Path(source).suffix == ".keras" else Run.find(source).load_model()
