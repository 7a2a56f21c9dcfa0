"""What a run's files must hold. They are checked against these types as they are read."""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
Digests = Annotated[str, msgspec.Meta(pattern=r"\A(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?\Z")]


@dataclass(frozen=True)
class Description:
    """run.json, written once when the run begins."""

    model: str
    preset: str
    created: str
    asked: dict[str, Any]  # the settings that the user gave; the next three are all settings, resolved
    config: dict[str, Any]
    options: dict[str, Any]
    training: dict[str, Any]
    data_fingerprint: str
    preprocessing: dict[str, Any]


class _Budget(TypedDict):
    amount: Annotated[float, msgspec.Meta(gt=0)]
    unit: Literal["steps", "minutes"]


class _Validation(TypedDict, total=False):
    step: Required[Count]
    seconds: Required[float]
    loss: Required[float]
    validation_loss: float
    validation_accuracy: float
    validation_score: float


@dataclass(frozen=True)
class Progress:
    """Stored inside the latest checkpoint. Batches are a function of the step, so that is the data position too."""

    budget: dict[str, Any] = field(default_factory=dict)
    step: Count = 0
    seconds: float = 0.0
    examples: Count = 0
    loss: float = 0.0
    finished: bool = False
    best_step: Count = 0
    stale_validations: Count = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each validation

    @property
    def validated_step(self) -> int:
        """That of the latest validation."""
        return int(self.history[-1]["step"]) if self.history else 0

    def to_json(self) -> str:
        """As a checkpoint holds it."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Progress":
        """Raises a ValueError for anything that `to_json` would not have written."""
        progress = msgspec.convert(json.loads(text), cls)
        msgspec.convert((progress.budget or None, progress.history), tuple[_Budget | None, list[_Validation]])
        return progress


class Sizes(TypedDict, total=False):
    """What is read of a model's config without Keras. The rest is checked against its class when that is loaded."""

    max_tokens: Size
    max_words: Size
    picture_size: Size


class _Vocabulary(TypedDict):
    kind: Literal["words", "subwords", "characters"]
    tokens: list[str]
    merges: list[tuple[str, str]]
    spellings: NotRequired[dict[str, str]]


class _Pinned(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    revision: str


class _Backbone(_Pinned):
    picture_size: Size
    width: Size
    grid: Size


class Preprocessing(TypedDict, total=False):
    """Every key that one of our tasks stores. Another task's keys are its own to check."""

    data: str
    source: str
    reading: dict[str, Any]
    readers: int
    seen: Digests
    vocabulary: _Vocabulary
    # Captions
    loaded_size: Size
    longest_caption: Size
    backbone: _Backbone | None
    describer: _Pinned
    # Emotions
    labels: list[str]
    encoder: _Pinned
    # Memes
    known: list[str]
    learned: Count
    tokens: list[str]
    asides: list[str]
    # Posts, and relevance
    writer: _Pinned
    towers: _Pinned


def mismatch(description: Description) -> str | None:
    """Describes a list that is not as long as the model was built for."""
    stored = description.preprocessing
    lists = {
        "vocabulary_size": stored["vocabulary"]["tokens"] if "vocabulary" in stored else stored.get("tokens"),
        "classes": stored.get("labels"),
        "known_words": stored.get("known"),
    }
    for size, items in lists.items():
        if items is not None and description.config.get(size, len(items)) != len(items):
            return f"{size} is {description.config[size]!r}, and its list has {len(items):,}"
    return None
