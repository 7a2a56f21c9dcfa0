"""Writes any task's serving function as a SavedModel that loads with TensorFlow alone.

A serving function is a `tf.function` with an input signature. Its parameters name the inputs, and it returns a dict.
It is not compiled with XLA, which TensorFlow Serving turns off on a CPU, so no batch size waits for a compiler.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow as tf

from captionzoo.errors import UserError
from captionzoo.storage import (
    SCRATCH_PREFIX,
    cannot_write,
    explaining_full_disk,
    flush_to_disk,
    locked,
    write_versioned,
)
from captionzoo.zoo.contracts import Tensor

VERSION = 1
STRINGS = tf.TensorSpec([None], tf.string)
DESCRIPTION = "assets.extra/captionzoo.json"  # the folder that SavedModel keeps for its writer's own files
_WRITTEN = (DESCRIPTION, "saved_model.pb", "fingerprint.pb", "variables/variables.*", ".DS_Store")

Serving: TypeAlias = tf.types.experimental.PolymorphicFunction


def with_any_batch_size(function: Callable[[Any], Any], inputs: Any) -> Any:
    """Calls `function` on tensors or dicts of them. Keras layers fail on an empty batch, so it gets a row of zeros."""
    count = tf.shape(tf.nest.flatten(inputs)[0])[0]

    def filled(rows: Tensor) -> Tensor:
        return tf.concat([rows, tf.zeros((1 - tf.minimum(count, 1), *rows.shape[1:]), rows.dtype)], axis=0)

    return tf.nest.map_structure(lambda rows: rows[:count], function(tf.nest.map_structure(filled, inputs)))


def check_destination(out: Path) -> None:
    """Only an empty folder is replaced, or an earlier export to which nothing has been added."""
    if not out.exists():
        return
    if out.is_file() or (any(out.iterdir()) and not (out / DESCRIPTION).is_file()):
        raise UserError(f"{out} exists and is not an earlier export. Pass a new or empty folder as --out.")
    written = {path for pattern in _WRITTEN for path in out.glob(pattern)}
    for path in out.rglob("*"):
        if not path.is_dir() and path not in written:
            raise UserError(f"Replacing the export in {out} would lose {path}. Move it, or pass another --out.")


def write_saved_model(serving: Serving, out: Path, about: dict[str, Any]) -> dict[str, Any]:
    """Returns `about` with the names of the inputs and outputs, as stored beside the model."""
    signature = serving.get_concrete_function()
    module = tf.Module()
    # In the order of use, since TensorFlow's own order, and with it the files, differs from process to process.
    places = {id(handle): place for place, handle in enumerate(signature.captured_inputs)}
    module.weights = sorted(signature.variables, key=lambda variable: places.get(id(variable.handle), -1))
    about = about | {"inputs": list(signature.function_type.parameters), "outputs": list(signature.structured_outputs)}

    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = out.with_name(SCRATCH_PREFIX + out.name)
    busy = f"Another process is exporting to {out}. Wait for it, or pass another --out."
    with explaining_full_disk(out), locked(scratch.with_name(f"{scratch.name}.lock"), busy):
        _clear(scratch, out)  # what a killed export has left
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(scratch / "new"), signature, options)
            (scratch / "new" / DESCRIPTION).parent.mkdir()
            write_versioned(scratch / "new" / DESCRIPTION, "export", VERSION, about)
            for file in filter(Path.is_file, scratch.rglob("*")):
                flush_to_disk(file)
            check_destination(out)
            if out.exists():
                out.rename(scratch / "old")
            (scratch / "new").rename(out)
        except tf.errors.OpError as error:
            raise cannot_write(out, error.message) from error
        finally:
            _clear(scratch, out)
    return about


def _clear(scratch: Path, out: Path) -> None:
    """An earlier export that was moved aside comes back, unless the new one has taken its place."""
    if (scratch / "old").exists() and (scratch / "new").exists() and not out.exists():
        (scratch / "old").rename(out)
    shutil.rmtree(scratch, ignore_errors=True)
