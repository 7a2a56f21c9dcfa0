"""Labels sentences with a trained run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from keras import ops

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.labelled import check_texts
from captionzoo.emotions.inputs import TextInputs, by_length
from captionzoo.zoo.contracts import ZooModel


@dataclass(frozen=True)
class Emotion:
    label: str
    scores: dict[str, float]  # each label's probability, the likeliest first


class EmotionClassifier:
    """Labels sentences with a trained run."""

    def __init__(self, model: ZooModel, inputs: TextInputs, labels: list[str]) -> None:
        self.model, self.inputs, self.labels = model, inputs, labels
        self.pretrained_weights = inputs.pretrained_weights()

    @classmethod
    def load(cls, run: str | Path | None = None) -> "EmotionClassifier":
        """Loads a run's best weights; without a run, the bundled classifier."""
        found = Run.find(run, "emotion")
        model, stored = found.load_model(), found.description.preprocessing
        return cls(model, TextInputs.from_json(model.config, stored), stored["labels"])

    def classify(self, texts: str | Iterable[str]) -> list[Emotion]:
        """One result for each text. Of a long text, the first `max_tokens` are read."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        check_texts(texts)
        return [self._emotion(row) for row in self.probabilities(texts)] if texts else []

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels]"""
        rows = self.inputs.tokenize(texts)
        return by_length(lambda batch: ops.softmax(self.model(batch)), rows, self.pretrained_weights)

    def _emotion(self, probabilities: np.ndarray) -> Emotion:
        order = np.argsort(-probabilities, kind="stable")
        return Emotion(self.labels[order[0]], {self.labels[index]: float(probabilities[index]) for index in order})
