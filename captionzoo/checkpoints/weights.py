"""A model's variables by stable names, to and from plain arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras.src.backend.common import global_state

from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.errors import UserError


def named_variables(model: keras.Layer) -> dict[str, keras.Variable]:
    """Names follow attributes ("decoder.0.to_text.out.kernel"); Keras's own paths differ from process to process."""
    named: dict[str, keras.Variable] = {}
    seen: set[int] = set()

    def visit(layer: keras.Layer, prefix: str) -> None:
        seen.add(id(layer))
        for name, child in _children(layer):
            if id(child) not in seen:
                visit(child, f"{prefix}{name}.")
        for variable in layer.variables:
            if id(variable) not in seen:
                seen.add(id(variable))
                if named.setdefault(prefix + variable.name, variable) is not variable:
                    raise ValueError(f"Two variables are called {prefix}{variable.name}; give each its own name.")

    visit(model, "")
    return named


def _children(layer: keras.Layer) -> Iterator[tuple[str, Any]]:
    for name, value in vars(layer).items():
        if isinstance(value, keras.Layer):
            yield name, value
        elif isinstance(value, list) and name not in ("_layers", "_operations", "_self_tracked_trackables"):
            yield from ((f"{name}.{index}", item) for index, item in enumerate(value) if isinstance(item, keras.Layer))


def weight_arrays(model: keras.Layer) -> Arrays:
    """A copy of every variable, by name."""
    return {name: variable.numpy() for name, variable in named_variables(model).items()}


class _TooLarge(BaseException):
    """While Keras builds a layer, it turns any Exception into a warning."""


class _Allowance(keras.StatelessScope):
    """In a stateless scope Keras puts off making variables, so their sizes are known before any memory is taken."""

    def __init__(self, room: int) -> None:
        super().__init__()
        self.room = room

    def check(self) -> None:
        waiting = global_state.get_global_attribute("uninitialized_variables", [])
        # Not the seeds of dropout, which can be turned on.
        if sum(math.prod(each.shape) for each in waiting if each.name != "seed_generator_state") > self.room:
            raise _TooLarge

    def get_current_value(self, variable: keras.Variable) -> Any:
        self.check()
        return keras.ops.zeros(variable.shape, variable._dtype)


@contextmanager
def no_larger_than(arrays: Arrays) -> Iterator[None]:
    """Refuses to build variables that the arrays could never fill."""
    with _Allowance(sum(array.size for array in arrays.values())) as allowance:
        try:
            yield
            allowance.check()
        except BaseException as error:
            global_state.set_global_attribute("uninitialized_variables", [])  # or leaving the scope would make them
            if isinstance(error, _TooLarge):
                raise UserError("The saved weights do not fit the model in run.json, which is larger.") from None
            raise


def assign_all(variables: dict[str, keras.Variable], arrays: Arrays) -> None:
    """Fills each variable from the array of its name."""
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"The saved weights do not fit the model in run.json: {name} is missing or another shape.")
        variable.assign(arrays[name].astype(variable.dtype))


def assign_overlap(model: keras.Layer, arrays: Arrays) -> None:
    """For fine-tuning: where a table has grown, its old rows are filled and its new rows keep their first values."""
    grown = weight_arrays(model)
    for name in grown.keys() & arrays.keys():
        grown[name] = grown[name].copy()
        grown[name][tuple(map(slice, arrays[name].shape))] = arrays[name]
    assign_all(named_variables(model), grown)
