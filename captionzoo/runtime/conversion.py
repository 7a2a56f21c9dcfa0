"""Traces a network and has TensorFlow's converter turn it into a LiteRT graph.

The converter takes some seventy times a constant's size in memory, so matrices stay inputs until it has finished.
"""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from captionzoo.runtime.program_files import write_program
from captionzoo.runtime.programs import Network, NotConvertible, Signature
from captionzoo.runtime.quiet import hidden_stderr


def convert(network: Network, signature: Signature, precision: str, path: Path) -> None:
    """Writes a .tflite file with one signature, whose names are the function's."""
    matrices = {name: weight for name, weight in network.weights.items() if len(weight.shape) == 2}
    others = {name: np.asarray(weight, "float32") for name, weight in network.weights.items() if name not in matrices}
    specs = {name: tf.TensorSpec(shape, np.dtype(dtype)) for name, (dtype, shape) in signature.items()}
    specs |= {name: tf.TensorSpec(weight.shape) for name, weight in matrices.items()}
    names = {f"input_{index}": name for index, name in enumerate(specs)}  # TensorFlow would alter those with dots

    @tf.function(autograph=False)
    def program(**inputs: Any) -> dict[str, Any]:
        constants = {name: tf.constant(weight) for name, weight in others.items()}
        return network.function({names[name]: tensor for name, tensor in inputs.items()} | constants)

    traced = program.get_concrete_function(**{alias: specs[name] for alias, name in names.items()})
    owner = tf.Module()
    owner.used = list(traced.variables)
    try:
        with hidden_stderr(), redirect_stdout(io.StringIO()):
            graph = tf.lite.TFLiteConverter.from_concrete_functions([traced], owner).convert()
    except ConverterError as error:
        cause = str(error).partition("error: ")[2] or str(error)
        raise NotConvertible(cause.strip().partition("\n")[0]) from error
    write_program(graph, names, matrices, precision == "int8", path)
