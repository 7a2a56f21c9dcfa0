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


class Reading(NamedTuple):
    """A relation, and the hypothesis as the last layer has it."""

    relation: Relation
    vectors: np.ndarray  # [tokens, width]
    spans: np.ndarray  # [tokens, 2]: where each starts and ends in the hypothesis


class EntailmentModel:
    """A RoBERTa cross-encoder. Making one downloads it, once."""

    def __init__(self, name: str = DEFAULT) -> None:
        files = find_model(name)
        encoder = TextEncoder(files, MAX_TOKENS)
        self._vectors = sentence_vectors(encoder, "none")
        self._tokenizer = encoder.tokenizer
        self._head = dict(files.tensors("classifier."))
        self._columns = [files.json("config.json")["label2id"][label] for label in Relation._fields]

    def relations(self, pairs: Sequence[tuple[str, str]]) -> list[Relation]:
        """One for each premise and hypothesis."""
        return [reading.relation for reading in self.read(pairs)]

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        """As `relations`, with what the model made of each token of the hypothesis."""
        encodings = [self._tokenizer.encode(*pair) for pair in pairs]
        outputs = self._vectors.each([encoding.ids for encoding in encodings])
        readings = []
        for encoding, vectors in zip(encodings, outputs, strict=True):
            tokens = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence == 1]
            readings.append(Reading(self._relation(vectors[0]), vectors[tokens], np.array(encoding.offsets)[tokens]))
        return readings

    def _relation(self, first_vector: np.ndarray) -> Relation:
        hidden = np.tanh(self._head["dense.weight"] @ first_vector + self._head["dense.bias"])
        logits = (self._head["out_proj.weight"] @ hidden + self._head["out_proj.bias"])[self._columns]
        odds = np.exp(logits - logits.max())
        return Relation(*(odds / odds.sum()).tolist())


@cache
def default_entailment_model() -> EntailmentModel:
    """One copy serves every task in the process."""
    return EntailmentModel()
