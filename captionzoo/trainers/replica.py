"""One copy of a model with its optimizer and averaged weights, and the compiled step that moves them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import reduce
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from captionzoo.checkpoints.weight_files import Arrays
from captionzoo.checkpoints.weights import assign_all, named_variables
from captionzoo.runtime.backend import backend
from captionzoo.runtime.compiling import compiled
from captionzoo.runtime.devices import on_gpu
from captionzoo.runtime.overlay import Overlay
from captionzoo.trainers.config import TrainingConfig
from captionzoo.trainers.losses import Sums
from captionzoo.trainers.objectives import Objective
from captionzoo.trainers.optimizers import LossScale, build_optimizer
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel

SEED_STRIDE = 1_000_003
KERAS_SCALER_VARIABLES = 4  # which come before the optimizer's in a float16 run of release 0.1


class Passes(NamedTuple):
    """What forward and backward passes have found. Those of a step's batches are added up."""

    gradients: list[Tensor]
    sums: Tensor
    changes: dict[str, Tensor]  # to variables that are not trained: batch norm's statistics, dropout's seeds
    number: Tensor  # of passes


class Replica:
    """A pass changes no variable, so passes can run side by side. The update then makes every change.

    Passes are compiled for each batch shape and the update just once, so a new shape costs little.
    """

    def __init__(
        self,
        model: ZooModel,
        objective: Objective,
        config: TrainingConfig,
        constants: Batch | None = None,
        optimizer: keras.Optimizer | None = None,
        augment: Callable[[Batch], Batch] | None = None,
    ) -> None:
        self.model = model
        self.objective = objective
        self.config = config
        self.constants = constants or {}
        self.augment = augment
        self.optimizer = optimizer or build_optimizer(config, model)
        if not self.optimizer.built:
            self.optimizer.build(model.trainable_weights)
        self.loss_scale = LossScale() if model.compute_dtype == "float16" else None
        self.variables = named_variables(model)
        self.averages = {
            name: keras.Variable(variable.numpy(), trainable=False, name="average")
            for name, variable in self.variables.items()
            if keras.backend.is_float_dtype(variable.dtype)
        }
        self.xla = config.xla == "on" or (config.xla == "auto" and (model.trains_faster_with_xla_on_cpu or on_gpu()))
        # A small model's kernels are too short to spread over cores, so two batches run abreast instead.
        self.abreast = 1 if on_gpu() else 2
        self._helper = ThreadPoolExecutor(1)
        self._holds_averages = False
        self._compiled_pass = compiled(self._pass, self.xla)
        self._compiled_update = compiled(self._update, self.xla)
        self._compiled_add = compiled(_add, self.xla)
        self._compiled_swap = compiled(self._swap, xla=False)

    def step(self, batches: Sequence[Batch], learning_rate: float) -> Tensor:
        """Learns from the batches at once. Returns their stacked `Sums` without waiting for the device."""
        return self.update(self._passes(batches, 0), learning_rate)

    def summed_passes(self, batches: Sequence[Batch], first: int) -> Passes:
        """For one replica among several. `first` is the place of its first batch in the step."""
        held = self._passes(batches, first)
        return held[0] if len(held) == 1 else self._compiled_add(held)

    def update(self, passes: list[Passes], learning_rate: float) -> Tensor:
        """The second half of `step`."""
        return self._compiled_update(passes, np.float32(learning_rate))

    def _passes(self, batches: Sequence[Batch], first: int) -> list[Passes]:
        """Adds the batches' passes, always in the same order. The last additions are left to the update."""
        inputs = [(batch | self.constants, np.int32(place)) for place, batch in enumerate(batches, first)]
        held: list[Passes] = []
        for start in range(0, len(inputs), self.abreast):
            if len(held) > 1:
                held = [self._compiled_add(held)]
            own, *others = inputs[start : start + self.abreast]
            running = [self._helper.submit(self._compiled_pass, *other) for other in others]
            held += [self._compiled_pass(*own), *(job.result() for job in running)]
        return held

    def _pass(self, batch: Batch, place: Tensor) -> Passes:
        batch = self.augment(batch) if self.augment else batch
        # Each place in a step draws its own dropout masks, whichever thread or device it falls to.
        before = {
            name: variable.value + ops.cast(ops.stack([place * SEED_STRIDE, 0]), variable.dtype)
            for name, variable in self.variables.items()
            if variable.name == "seed_generator_state"
        }

        def loss() -> tuple[Tensor, tuple[Tensor, dict[str, Tensor]]]:
            seeds = [(self.variables[name], seed) for name, seed in before.items()]
            with Overlay(seeds) as overlay, self.model.mode(training=True):
                sums = self.objective(self.model, batch, True)
            changes = {
                name: ops.cast(overlay.get_current_value(variable) - before.get(name, variable.value), "float32")
                for name, variable in self.variables.items()
                if id(variable) in overlay.assigned
            }
            scaled = sums.loss * self.loss_scale.factor if self.loss_scale else sums.loss
            return self.optimizer.scale_loss(scaled), (sums.stacked(), changes)

        gradients, (sums, changes) = backend().gradients(loss, self.model.trainable_weights)
        return Passes(gradients, sums, changes, ops.ones(()))

    def _update(self, passes: list[Passes], learning_rate: Tensor) -> Tensor:
        total = _add(passes)
        divisor = Sums(*ops.unstack(total.sums)).count * (self.loss_scale.factor if self.loss_scale else 1.0)
        gradients = [gradient / divisor for gradient in total.gradients]
        guard = self.loss_scale.guarding(gradients, self.optimizer, self.model) if self.loss_scale else nullcontext()
        with guard, _at_rate(self.optimizer, learning_rate):
            self.optimizer.apply(gradients, self.model.trainable_weights)
        for name, change in total.changes.items():
            variable = self.variables[name]
            mean = change / total.number
            variable.assign_add(ops.cast(mean if name in self.averages else ops.round(mean), variable.dtype))

        # A short memory at first, or a short run would end close to its random start.
        steps = ops.cast(self.optimizer.iterations, "float32")
        decay = ops.minimum(steps / (steps + 9), float(self.config.averaging))
        for name, average in self.averages.items():
            if self.variables[name].trainable or name in total.changes:
                average.assign(decay * average + (1 - decay) * self.variables[name])
        return total.sums

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """The model holds its averaged weights inside this block."""
        self._compiled_swap()
        self._holds_averages = True
        try:
            yield
        finally:
            self._compiled_swap()
            self._holds_averages = False

    def _swap(self) -> None:
        for name, average in self.averages.items():
            held = ops.copy(self.variables[name])
            self.variables[name].assign(ops.copy(average))
            average.assign(held)

    def state(self) -> Arrays:
        """All that resuming needs."""
        return {name: variable.numpy() for name, variable in self.state_variables().items()}

    def restore(self, state: Arrays) -> None:
        """Takes a state from any backend, device and precision."""
        variables = self.state_variables()
        own = len(self.optimizer.variables)
        if sum(name.startswith("optimizer/") for name in state) == own + KERAS_SCALER_VARIABLES:
            state = state | {f"optimizer/{at}": state[f"optimizer/{at + KERAS_SCALER_VARIABLES}"] for at in range(own)}
        if "loss_scale" not in state:
            variables.pop("loss_scale", None)
        rate = self.optimizer.learning_rate  # the peak, which the run's settings give
        assign_all({name: variable for name, variable in variables.items() if variable is not rate}, state)

    def state_variables(self) -> dict[str, keras.Variable]:
        """By their names in a checkpoint."""
        raw, averaged = self.variables, self.variables | self.averages
        if self._holds_averages:
            raw, averaged = averaged, raw
        return (
            {f"model/{name}": variable for name, variable in raw.items()}
            | {f"average/{name}": variable for name, variable in averaged.items()}
            | {f"optimizer/{index}": variable for index, variable in enumerate(self.optimizer.variables)}
            | ({"loss_scale": self.loss_scale.factor} if self.loss_scale else {})
        )


@contextmanager
def _at_rate(optimizer: keras.Optimizer, learning_rate: Tensor) -> Iterator[None]:
    """Between steps an optimizer holds the peak rate, for callbacks to read and change. A schedule is left alone."""
    rate = optimizer.learning_rate
    if not isinstance(rate, keras.Variable):
        yield
        return
    peak = ops.copy(rate)
    rate.assign(learning_rate)
    yield
    rate.assign(peak)


def _add(passes: list[Passes]) -> Passes:
    return keras.tree.map_structure(lambda *tensors: reduce(operator.add, tensors), *passes)
