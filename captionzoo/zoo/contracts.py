"""What the loop, the decoder and the run folder may ask of a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, Self

import keras
from keras.src.backend.common import global_state
from keras.src.layers.layer import CallContext

from captionzoo.runtime.backend import backend

Tensor = Any
Batch = dict[str, Tensor]


class ZooModel(keras.Model):
    """A Keras model that a frozen dataclass describes completely."""

    task: ClassVar[str]
    Config: ClassVar[type]
    # Each preset names fields of the model's config, of its task's options and of TrainingConfig.
    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": {}, "small": {}, "large": {}}
    trains_faster_with_xla_on_cpu = True

    def __init__(self, config: Any, **layer_options: Any) -> None:
        super().__init__(**layer_options)
        self.config = config
        self.hold({})

    def hold(self, constants: Batch) -> None:
        """Adds these to every batch from now on. Keras's `fit` wants a row for each example in every input."""
        self._with_held = lambda batch: constants | batch if constants else batch

    def __call__(self, batch: Batch, *arguments: Any, **options: Any) -> Tensor:
        return super().__call__(self._with_held(batch), *arguments, **options)

    def stateless_call(self, trainable: list[Tensor], others: list[Tensor], batch: Batch, **options: Any) -> Any:
        """What `fit` calls on JAX."""
        return super().stateless_call(trainable, others, self._with_held(batch), **options)

    @classmethod
    def create(cls, config: Any, precision: str = "float32") -> Self:
        """A model with its weights made, computing in the given Keras dtype policy."""
        previous = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = cls(config)
            backend().build_layers(lambda: model(model.example_batch()))
        finally:
            keras.config.set_dtype_policy(previous)
        return model

    @contextmanager
    def mode(self, training: bool) -> Iterator[None]:
        """Inside this block, dropout and batch norm follow `training` even where a method other than `call` is used."""
        outer = global_state.get_global_attribute("current_call_ctx")
        if outer is None:
            self._clear_losses()
        context = CallContext(entry_layer=None)
        context.set_value("training", training)
        global_state.set_global_attribute("current_call_ctx", context)
        try:
            yield
        finally:
            global_state.set_global_attribute("current_call_ctx", outer)

    def example_batch(self) -> Batch:
        """The smallest input that `call` accepts."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"config": asdict(self.config), "precision": self.dtype_policy.name}

    @classmethod
    def from_config(cls, saved: dict[str, Any]) -> Self:
        return cls.create(cls.Config(**saved["config"]), saved["precision"])

    def get_build_config(self) -> None:
        """`from_config` has built the model already."""


class Generator(ZooModel):
    """Turns an input into tokens.

    Memory and context are per input and are never tiled or reordered; only the cache is per beam.
    """

    updates_cache_in_place = True  # which only XLA can do

    def encode(self, inputs: Batch) -> Any:
        """Returns the memory."""
        raise NotImplementedError

    def score(self, memory: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        """Teacher-forced logits [inputs, length, vocabulary].

        A row of `tokens` holds several texts end to end. Each begins where `positions` is 0 and sees no other.
        """
        raise NotImplementedError

    def prefill(self, memory: Any, beams: int, length: int) -> tuple[Any, Any]:
        """Returns the context that every step reads, and an empty cache: a BeamLog, or leaves [inputs, beams, ...]."""
        raise NotImplementedError

    def step(self, context: Any, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        """Takes tokens [inputs, beams]; returns the next logits [inputs, beams, vocabulary] and the new cache."""
        raise NotImplementedError

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        return self.score(self.encode(batch), batch["tokens"], batch["positions"])
