"""Every architecture and task, by name. Listing ours imports none of them."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from captionzoo.errors import UsageError, unknown_name
from captionzoo.zoo.plugins import load_installed_plugins

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import ZooModel

Model = TypeVar("Model", bound="type[ZooModel]")

PRESETS = ("tiny", "small", "large")


@dataclass(frozen=True)
class Architecture:
    """What is known of a model before its class is imported."""

    task: str
    home: str  # "module:Class"
    summary: str
    registered: "type[ZooModel] | None" = None  # for a model from outside, whose module may have no name to import by
    own_task: str | None = None  # "module:TASK", for one that does its task's job but is trained in its own way

    @property
    def is_built_in(self) -> bool:
        """Whether it comes with the package."""
        return self.registered is None

    def load(self) -> "type[ZooModel]":
        """Its class."""
        return self.registered or pkgutil.resolve_name(self.home)


def _ours(task: str, home: str, summary: str, own_task: str | None = None) -> Architecture:
    return Architecture(task, f"captionzoo.zoo.{home}", summary, own_task=own_task)


ARCHITECTURES = {
    "perceiver": _ours("caption", "perceiver:Perceiver", "learned latents attend to the picture; transformer decoder"),
    "vit-features": _ours(
        "caption", "vit_features:VitFeatures", "transformer encoder over a grid of features; transformer decoder"
    ),
    "cnn-lstm": _ours("caption", "cnn_lstm:CnnLstm", "CNN encoder; LSTM decoder with soft attention"),
    "smolvlm": _ours(
        "caption",
        "smolvlm:SmolVlm",
        "pretrained vision-language model, fine-tuned; for small data",
        "captionzoo.captions.tuning:TASK",
    ),
    "text-cnn": _ours("emotion", "text_cnn:TextCnn", "convolutions of four widths over word vectors"),
    "bilstm": _ours("emotion", "bilstm:BiLstm", "bidirectional LSTM over word vectors"),
    "frozen-encoder": _ours(
        "emotion", "frozen_encoder:FrozenEncoder", "dense head on a pretrained encoder's sentence vectors"
    ),
    "bert": _ours("emotion", "bert:Bert", "a BERT-family encoder, fine-tuned"),
    "gru-attention": _ours(
        "meme", "gru_attention:GruAttention", "GRU encoder; GRU decoder that attends to the sentence and copies"
    ),
    "flan-t5": _ours("post", "flan_t5:FlanT5", "pretrained encoder and decoder, fine-tuned"),
    "smollm": _ours("post", "smollm:SmolLm", "pretrained instruction model, fine-tuned"),
    "scorer": _ours("relevance", "scorer:Scorer", "adapts CLIP or SigLIP to your pairs, for CLIPScore"),
}

# Each is a `trainers.task.Task`, or says where one is.
TASKS: dict[str, Any] = {
    "caption": "captionzoo.captions.task:TASK",
    "emotion": "captionzoo.emotions.task:TASK",
    "meme": "captionzoo.memes.task:TASK",
    "post": "captionzoo.posts.training.task:TASK",
    "relevance": "captionzoo.relevance.task:TASK",
}


def register(name: str, task: Any = None) -> Callable[[Model], Model]:
    """Decorates a model's class, so that commands take `name` and Keras can reload it.

    `task` is a task's name, or a `Task` of your own. By default it is the class's, which our base classes have.
    """
    if not isinstance(name, str):
        raise UsageError('Give the model a name: @captionzoo.register("my-model").')

    def registering(model_class: Model) -> Model:
        import keras

        home = f"{model_class.__module__}:{model_class.__qualname__}"
        listed = ARCHITECTURES.get(name)
        if listed and listed.home == home and listed.is_built_in:
            return keras.saving.register_keras_serializable("captionzoo")(model_class)
        # The same class may come again, as when a notebook's cell is run twice.
        if listed and getattr(listed.registered, "__qualname__", None) != model_class.__qualname__:
            raise UsageError(f'"{name}" is the name of {listed.home}. Register {home} under another.')
        summary = (model_class.__doc__ or "").strip().partition("\n")[0]
        ARCHITECTURES[name] = Architecture(
            _task_name(task or getattr(model_class, "task", "")), home, summary, model_class
        )
        return keras.saving.register_keras_serializable("captionzoo", name)(model_class)

    return registering


def _task_name(task: Any) -> str:
    if isinstance(task, str):
        if task not in TASKS:
            raise unknown_name("task", task, TASKS)
        return task
    if isinstance(TASKS.get(task.name), str):
        raise UsageError(f'"{task.name}" is one of captionzoo\'s tasks. Give yours another name.')
    TASKS[task.name] = task
    return task.name


def architectures() -> dict[str, Architecture]:
    """Ours, those registered in this process, and those of installed plugins."""
    load_installed_plugins()
    return ARCHITECTURES


def architecture(name: str) -> Architecture:
    """The model of that name."""
    if name not in ARCHITECTURES and name not in architectures():
        raise UsageError(f"{unknown_name('model', name, ARCHITECTURES)} For your own, pass --plugin FILE_OR_MODULE.")
    return ARCHITECTURES[name]
