"""Captions pictures with SmolVLM, as it is or fine-tuned: the default captioner."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import END
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UsageError
from captionzoo.inference import sentences
from captionzoo.inference.captioner import Candidate, Captioner, seeds_of
from captionzoo.inference.language_model import LocalModel
from captionzoo.inference.steering import Steering
from captionzoo.interruption import check_cancelled
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.smolvlm import PictureSubwords, SmolVlmCheckpoint
from captionzoo.runtime.devices import lane_count

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import Generator

MAX_LENGTH = 512
NO_REPEAT = 6  # subwords are short, so a repeat takes more of them
SURE = 0.5  # the least probability of each token in a quotation, name or number that is kept
SURE_OPENING = 0.1  # of its first, which competes with other wordings
LEAD_IN = "The image shows"  # left to itself, the model may list things, read out a sign, or see "some food items"


@dataclass(frozen=True)
class Question:
    """What the model is asked. With a number of `sentences`, its answer is begun, guided, and made plain."""

    text: str
    max_length: int
    sentences: int = 0


QUESTIONS = {
    "short": Question("Write a short caption for this image.", max_length=40, sentences=1),
    "long": Question("Describe this image in detail.", max_length=120, sentences=3),
}


class VlmCaptioner(Captioner):
    """A caption is the answer to a question about the picture."""

    takes_prompt = True

    def __init__(self, source: Run | str) -> None:
        """Takes a run of `smolvlm`, or a hub name or folder."""
        self.run = source if isinstance(source, Run) else None
        named = self.run.description.preprocessing["describer"] if self.run else {"name": source}
        self.checkpoint = SmolVlmCheckpoint(find_model(**named))
        self.subwords = cast(PictureSubwords, self.checkpoint.subwords)
        self.questions = dict(QUESTIONS)
        self.learned = self.run.best_weights() if self.run else {}
        self.settings: dict[str, Any] = {}
        if self.run and self.learned:
            self.settings = self.run.description.config
            longest = min(self.run.description.preprocessing["longest_caption"], MAX_LENGTH)
            self.questions["short"] = Question(str(self.settings["prompt"]), longest)
        self.tower = self.checkpoint.tower()
        self.decoder = LocalModel(self.checkpoint, self.settings, self.learned)
        self.chunk_size = 2 * lane_count()

    @cached_property
    def model(self) -> "Generator":
        """Holds only the adapters."""
        return self.run.load_model() if self.run and self.learned else self.checkpoint.merged({}, {})[0]

    @property
    def loaded_size(self) -> int:
        return self.checkpoint.picture_size

    def model_inputs(self, squares: list[Any]) -> np.ndarray:
        return self.tower(np.stack(squares)).astype("float16")  # as the feature store keeps them

    def search_options(self, question: Question | None = None, **search: Any) -> SearchOptions:
        """The longest text depends on the question."""
        longest = max((question or self.questions["short"]).max_length, search.get("min_length", 0))
        defaults: dict[str, Any] = {"max_length": longest, "no_repeat": NO_REPEAT}
        options = SearchOptions(**defaults | search)
        if options.max_length > MAX_LENGTH:
            raise UsageError(f"This model writes at most {MAX_LENGTH} tokens.")
        return options

    def prepare(self) -> None:
        self.caption(np.zeros((8, 8, 3), "uint8"))

    def word_log_probs(self, inputs: np.ndarray, candidate: Candidate) -> tuple[list[str], np.ndarray]:
        *prompt, opener = candidate.prompt
        tokens, rows = list(candidate.tokens), []
        for vectors in inputs:
            check_cancelled()
            rows.append(self.decoder.forced(prompt, [[opener, *tokens]], _one(vectors))[0][0])
        starts = [0, *(place for place in range(1, len(tokens)) if self.subwords.decode([tokens[place]])[:1] == " ")]
        words = [self.subwords.decode(each).strip() for each in np.split(tokens, starts[1:])]
        return words, np.add.reduceat(rows, starts, axis=1)

    def forced_figures(self, inputs: Iterable[np.ndarray], references: list[list[str]]) -> dict[str, float]:
        """The loss and the accuracy on the tokens of each picture's captions."""
        *prompt, opener = self.prompt_tokens(self.questions["short"])
        scored = []
        for vectors, captions in zip(inputs, references, strict=True):
            texts = [[opener, *self.subwords.answer(caption), END][:MAX_LENGTH] for caption in captions]
            scored += self.decoder.forced(prompt, texts, _one(vectors))
        log_probs, hits = map(np.concatenate, zip(*scored, strict=True))
        return {"loss": -float(log_probs.mean()), "accuracy": float(hits.mean())}

    def prompt_tokens(self, question: Question, with_picture: bool = True) -> list[int]:
        """Up to and with the token that opens the answer."""
        asked = self.subwords.question(question.text, self.checkpoint.shape()["picture_vectors"] * with_picture)
        return [*asked, *self.subwords.encode(f": {LEAD_IN}" if question.sentences else ":")]

    def _search(self, inputs: Any, seed: int, detail: str, prompt: str, **search: Any) -> list[list[Candidate]]:
        question = Question(prompt, QUESTIONS["long"].max_length) if prompt else self.questions[detail]
        options = self.search_options(question, **search)
        pairs = zip(inputs, seeds_of(inputs, seed).tolist(), strict=True)
        return [self._answers(_one(vectors), question, options, own_seed) for vectors, own_seed in pairs]

    def _answers(self, vectors: np.ndarray, question: Question, options: SearchOptions, seed: int) -> list[Candidate]:
        def is_enough(tokens: np.ndarray) -> bool:
            return sentences.has_sentences(self.subwords.decode(tokens), question.sentences)

        prompt = self.prompt_tokens(question)
        steering = None
        if question.sentences:
            steering = Steering(prompt[-1], is_enough, self.prompt_tokens(question, with_picture=False)[:-1])
        by_text: dict[str, Candidate] = {}
        for padded, score in self.decoder.search(prompt[:-1], options, seed, vectors, steering):
            tokens = np.trim_zeros(padded, "b").tolist()
            written = self.subwords.decode(tokens)
            has_ended = len(tokens) < options.max_length
            if question.sentences:
                count = options.max_length if options.min_length > 1 else question.sentences  # more was asked for
                text = self._careful(sentences.plain_sentences(written, count, has_ended), prompt, tokens, vectors)
            else:
                text = " ".join(written.replace("\ufffd", "").split()) if has_ended else sentences.unbroken(written)
            shown = _capitalized(text) if question.sentences else text
            by_text.setdefault(text, Candidate(shown, score, tuple(self.subwords.answer(text)), tuple(prompt)))
        return list(by_text.values())

    def _careful(self, plain: list[str], prompt: list[int], tokens: list[int], vectors: np.ndarray) -> str:
        """Small print is often misread, and then the model has hesitated over it."""
        if not any(map(sentences.readings, plain)):
            return " ".join(plain)
        [(log_probs, _)] = self.decoder.forced(prompt[:-1], [[prompt[-1], *tokens]], vectors)
        written = self.subwords.decode(tokens)
        ends = [len(self.subwords.decode(tokens[: place + 1])) for place in range(len(tokens))]

        def sure_part(sentence: str) -> str:
            offset = max(written.find(sentence[:-1]), 0)

            def is_sure(start: int, end: int) -> bool:
                first, last = np.searchsorted(ends, [offset + start + 1, offset + end])
                opening, *rest = np.exp(log_probs[first : max(first, last) + 1]).tolist() or [1]
                return opening >= SURE_OPENING and min(rest, default=1) >= SURE

            return sentences.without_unsure(sentence, is_sure)

        first, *others = map(sure_part, plain)
        return " ".join(filter(None, [first or plain[0], *others]))


def _one(vectors: np.ndarray) -> np.ndarray:
    return vectors[None].astype("float32")


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
