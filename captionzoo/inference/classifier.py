"""Labels sentences with a trained run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import numpy as np
from keras import ops

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import check_texts
from captionzoo.inference.by_length import ByLength
from captionzoo.inference.text_inputs import TextInputs
from captionzoo.runtime.devices import has_bfloat16
from captionzoo.zoo.contracts import Batch, Tensor, ZooModel


@dataclass(frozen=True)
class Emotion:
    label: str
    scores: dict[str, float]  # each label's probability, the likeliest first


class EmotionClassifier:
    """Labels sentences with a trained run."""

    def __init__(self, model: ZooModel, inputs: TextInputs, labels: list[str], fast: bool = False) -> None:
        self.model, self.inputs, self.labels = model, inputs, labels
        weights = model.absorb_changes(inputs.pretrained_weights())
        dtype = "bfloat16" if fast and has_bfloat16() else "float32"
        self.pretrained_weights = {name: ops.cast(weights.pop(name), dtype) for name in list(weights)}
        self.by_length = ByLength(self._softmax, self.pretrained_weights, model.config.max_tokens)
        if fast:
            self.by_length.compile_after = 0
            model.autocast = False  # or Keras would widen those weights again

    @classmethod
    def load(cls, run: str | Path | None = None, *, fast: bool = False) -> "EmotionClassifier":
        """Loads a run's best weights; without a run, the bundled classifier.

        `fast` is for many thousands of texts: it compiles at once, and lets a pretrained encoder use bfloat16.
        """
        found = Run.find(run, "emotion")
        model, stored = found.load_model(), found.description.preprocessing
        return cls(model, TextInputs.from_json(model.config, stored), stored["labels"], fast)

    def classify(self, texts: str | Iterable[str]) -> list[Emotion]:
        """One result for each text. Of a long text, the first `max_tokens` are read."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        check_texts(texts)
        return [self._emotion(row) for row in self.probabilities(texts).tolist()] if texts else []

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels]"""
        return self.by_length(self.inputs.tokenize(texts))

    def _softmax(self, batch: Batch) -> Tensor:
        return ops.softmax(self.model(batch))

    def _emotion(self, probabilities: list[float]) -> Emotion:
        ranked = sorted(zip(self.labels, probabilities, strict=True), key=itemgetter(1), reverse=True)
        return Emotion(ranked[0][0], dict(ranked))
