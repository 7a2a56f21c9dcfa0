"""Writes any task's serving function as a SavedModel that loads with TensorFlow alone.

A serving function is a `tf.function` with an input signature. Its parameters name the inputs, and it returns a dict.
It is not compiled with XLA, which TensorFlow Serving turns off on a CPU, so no batch size waits for a compiler.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow as tf

from captionzoo.exports.folders import writing_export
from captionzoo.storage import (
    cannot_write,
)
from captionzoo.zoo.contracts import Tensor

STRINGS = tf.TensorSpec([None], tf.string)

Serving: TypeAlias = tf.types.experimental.PolymorphicFunction


def with_any_batch_size(function: Callable[[Any], Any], inputs: Any) -> Any:
    """Calls `function` on tensors or dicts of them. Keras layers fail on an empty batch, so it gets a row of zeros."""
    count = tf.shape(tf.nest.flatten(inputs)[0])[0]

    def filled(rows: Tensor) -> Tensor:
        return tf.concat([rows, tf.zeros((1 - tf.minimum(count, 1), *rows.shape[1:]), rows.dtype)], axis=0)

    return tf.nest.map_structure(lambda rows: rows[:count], function(tf.nest.map_structure(filled, inputs)))


def write_saved_model(serving: Serving, out: Path, about: dict[str, Any]) -> dict[str, Any]:
    """Returns `about` with the names of the inputs and outputs, as stored beside the model."""
    signature = serving.get_concrete_function()
    module = tf.Module()
    # In the order of use, since TensorFlow's own order, and with it the files, differs from process to process.
    places = {id(handle): place for place, handle in enumerate(signature.captured_inputs)}
    module.weights = sorted(signature.variables, key=lambda variable: places.get(id(variable.handle), -1))
    about = about | {"inputs": list(signature.function_type.parameters), "outputs": list(signature.structured_outputs)}

    with writing_export(out, about) as folder:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(folder), signature, options)
        except tf.errors.OpError as error:
            raise cannot_write(out, error.message) from error
    return about
