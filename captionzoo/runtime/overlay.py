"""Runs stateful Keras code without changing its variables."""

from collections.abc import Iterable
from typing import Any

import keras


class Overlay(keras.StatelessScope):
    """Inside it, variables have the given values, and assigning one changes it only here.

    Unlike Keras's scope, it takes any other value from the overlay around it, and notes what was read and assigned.
    """

    def __init__(self, values: Iterable[tuple[keras.Variable, Any]] = ()) -> None:
        super().__init__(values, collect_losses=True, initialize_variables=False)
        self.read: dict[int, keras.Variable] = {}
        self.assigned: dict[int, keras.Variable] = {}

    def get_current_value(self, variable: keras.Variable) -> Any:
        """The variable's value here."""
        self.read[id(variable)] = variable
        if id(variable) in self.state_mapping:
            return self.state_mapping[id(variable)]
        return self.original_scope.get_current_value(variable) if self.original_scope else variable._value

    def add_update(self, update: tuple[keras.Variable, Any]) -> None:
        """Takes an assignment."""
        self.assigned[id(update[0])] = update[0]
        super().add_update(update)
