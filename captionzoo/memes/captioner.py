"""Writes meme captions with a trained run."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UserError, unknown_name
from captionzoo.inference.runs import Trained
from captionzoo.inference.search import Search
from captionzoo.memes import words
from captionzoo.memes.forms import FORMS, suits
from captionzoo.memes.judging import Caption, Draft, choose, last_resort
from captionzoo.memes.lexicon import Lexicon, spell

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import ZooModel


class MemeCaptioner:
    """`search` options are SearchOptions' fields."""

    def __init__(self, model: "ZooModel | Run", lexicon: Lexicon) -> None:
        self.trained = Trained(model)
        self.lexicon = lexicon
        self.forms = list(lexicon.forms)
        self.max_words: int = self.trained.config["max_words"]
        self.searcher = Search(self.trained.name, self.trained.identity, lambda: (self.model, {}), self.trained.use_xla)

    @property
    def model(self) -> "ZooModel":
        """The Keras model. Writing needs it only to build a program."""
        return self.trained.model

    @classmethod
    def load(cls, run: str | Path | None = None) -> "MemeCaptioner":
        """Loads a run's best weights; without a run, the bundled captioner."""
        found = Run.find(run, "meme")
        return cls(found, Lexicon.of(found))

    def captions(
        self, sentence: str, emotion: str = "", forms: Collection[str] | None = None, **search: Any
    ) -> list[Caption]:
        """Different captions in `forms`, or in those that suit the emotion, best first. There is always one."""
        source = words.split(sentence)
        if len(source) > self.max_words or not self.lexicon.can_read(source):
            return [last_resort(sentence, emotion, forms=())]
        if forms is None:
            forms = [form for form in (*FORMS, *self.forms) if suits(form, emotion)]
        asked = [(sentence, emotion, form) for form in self.forms if form in forms]
        drafts = [draft for found in self.drafts(asked, **search) for draft in found] if asked else []
        return choose(drafts, sentence, emotion, forms, self.lexicon)

    def drafts(self, asked: Sequence[tuple[str, str, str | None]], seed: int = 0, **search: Any) -> list[list[Draft]]:
        """For each sentence, emotion and form (None leaves it to the model), what the search finds, likeliest first."""
        sentences = [words.split(sentence) for sentence, _, _ in asked]
        if not all(sentences):
            raise UserError("A sentence is empty. Give some words.")
        inputs = self.lexicon.inputs(sentences, [emotion for _, emotion, _ in asked], self.max_words)
        inputs["form"] = np.array([self._form_id(form) for _, _, form in asked], "int32")
        seeds = np.array([zlib.crc32(repr(each).encode(), seed % 2**32) >> 1 for each in asked], "int32")
        found = self.searcher(inputs, self.search_options(**search), seeds)
        return [
            [self._draft(tokens, score, sentence) for tokens, score in beams]
            for sentence, beams in zip(sentences, found, strict=True)
        ]

    def search_options(self, **search: Any) -> SearchOptions:
        """Scores are plain log-probabilities, the form's included, so that drafts in different forms compare."""
        longest = self.max_words
        own = SearchOptions(beams=4, min_length=3, max_length=longest, length_penalty=0.0, no_repeat=0)
        return replace(own, **search)

    def _form_id(self, form: str | None) -> int:
        if form is not None and form not in self.forms:
            raise unknown_name("form", form, self.forms)
        return PAD if form is None else self.lexicon.forms[form]

    def _draft(self, tokens: np.ndarray, score: float, sentence: list[str]) -> Draft:
        pieces = self.lexicon.decode(tokens)
        return Draft(spell(pieces, sentence), str(pieces[0]).strip("()"), pieces[1:], score)
