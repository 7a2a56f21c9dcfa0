"""Whether one English text follows from another, by a model of natural language inference."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from captionzoo.inference.by_length import sentence_vectors
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder

DEFAULT = "cross-encoder/nli-MiniLM2-L6-H768@b95119ce93d3e065de6214e38cd4a97b0f2f2c6d"
MAX_TOKENS = 256  # of a premise and its hypothesis together; the longer of the two is cut


class Relation(NamedTuple):
    """The probabilities of how a hypothesis stands to a premise."""

    entailment: float
    neutral: float
    contradiction: float


class EntailmentModel:
    """A RoBERTa cross-encoder. Making one downloads it, once."""

    def __init__(self, name: str = DEFAULT) -> None:
        files = find_model(name)
        encoder = TextEncoder(files, MAX_TOKENS)
        self._first_vectors = sentence_vectors(encoder, "first")
        self._tokenizer = encoder.tokenizer
        self._head = dict(files.tensors("classifier."))
        self._columns = [files.json("config.json")["label2id"][label] for label in Relation._fields]

    def relations(self, pairs: Sequence[tuple[str, str]]) -> list[Relation]:
        """One for each premise and hypothesis. Many pairs at once are faster than one by one."""
        if not pairs:
            return []
        vectors = self._first_vectors([self._tokenizer.encode(*pair).ids for pair in pairs])
        hidden = np.tanh(vectors @ self._head["dense.weight"].T + self._head["dense.bias"])
        logits = (hidden @ self._head["out_proj.weight"].T + self._head["out_proj.bias"])[:, self._columns]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [Relation(*row) for row in (odds / odds.sum(axis=1, keepdims=True)).tolist()]


@cache
def default_entailment_model() -> EntailmentModel:
    """One copy serves every task in the process."""
    return EntailmentModel()
