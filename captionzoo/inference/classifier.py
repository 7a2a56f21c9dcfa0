"""Labels sentences with a trained run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import check_texts
from captionzoo.inference.by_length import ByLength
from captionzoo.inference.runs import Trained
from captionzoo.inference.text_inputs import TextInputs, stored_reader, tokenize
from captionzoo.runtime.programs import Network


@dataclass(frozen=True)
class Emotion:
    """A text's likeliest label."""

    label: str
    scores: dict[str, float]  # each label's probability, the likeliest first


class EmotionClassifier:
    """Labels sentences with a trained run."""

    def __init__(self, run: Run) -> None:
        stored = run.description.preprocessing
        self.trained = Trained(run)
        self.labels: list[str] = stored["labels"]
        self.max_tokens: int = self.trained.config["max_tokens"]
        self.reader = stored_reader(stored, self.max_tokens)
        identity = self.trained.identity and [self.trained.identity, stored.get("encoder", {}).get("revision")]
        self.by_length = ByLength(self.trained.name, identity, self.network, self.max_tokens)

    @classmethod
    def load(cls, run: str | Path | None = None, *, fast: bool = False) -> "EmotionClassifier":
        """Loads a run's best weights; without a run, the bundled classifier. It is fast with or without `fast`."""
        return cls(Run.find(run, "emotion"))

    def classify(self, texts: str | Iterable[str]) -> list[Emotion]:
        """One result for each text. Of a long text, the first `max_tokens` are read."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        check_texts(texts)
        return [self._emotion(row) for row in self.probabilities(texts).tolist()] if texts else []

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels]"""
        return self.by_length(tokenize(self.reader, texts, self.max_tokens))

    def network(self) -> Network:
        """From tokens to probabilities, with any adapters merged into the pretrained weights."""
        from keras import ops

        model: Any = self.trained.model
        weights = model.merge_adapters(TextInputs(model.config, self.reader).pretrained_arrays())
        return Network(lambda batch: {"outputs": ops.softmax(model(batch))}, weights)

    def _emotion(self, probabilities: list[float]) -> Emotion:
        ranked = sorted(zip(self.labels, probabilities, strict=True), key=itemgetter(1), reverse=True)
        return Emotion(ranked[0][0], dict(ranked))
