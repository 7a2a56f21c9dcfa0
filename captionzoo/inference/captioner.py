"""Captions pictures with a trained run."""

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.augment import resize
from captionzoo.data_pipeline.batching.packing import pack_texts
from captionzoo.data_pipeline.pictures import PictureSource, load_square
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.inference.runs import Trained
from captionzoo.inference.search import CHUNK, Found, Search, in_chunks
from captionzoo.pretrained.backbones import backbone_program
from captionzoo.pretrained.layer_programs import LayerProgram
from captionzoo.runtime.programs import Arrays
from captionzoo.runtime.quiet import hidden_stderr

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import Generator

DEFAULT_RUN = "bundled-smolvlm"
DETAILS = ("short", "long")
MAX_PROMPT_CHARACTERS = 2000


@dataclass(frozen=True)
class Candidate:
    """A caption, with its log-probability divided by the length penalty."""

    text: str
    score: float
    tokens: tuple[int, ...]
    prompt: tuple[int, ...] = ()  # what the tokens answer, for a model that is asked


class Captioner:
    """A picture is a path, encoded bytes, a Pillow picture or an array. The options are those of `search`."""

    takes_prompt = False  # and `detail="long"`
    chunk_size = CHUNK  # pictures that are read and captioned at a time

    def __init__(self, model: "Generator | Run", preprocessing: CaptionPreprocessing) -> None:
        """Takes a Keras model that you trained yourself. `load` is for runs."""
        self.trained = Trained(model)
        self.preprocessing = preprocessing

    @classmethod
    def load(
        cls,
        run: str | Path | Sequence[str | Path] | None = None,
        *,
        model: str | None = None,
        endpoint: str | None = None,
        fast: bool = False,
    ) -> "Captioner":
        """Loads the default captioner, a run's best weights, or several runs' as an ensemble.

        Or else `model` names a SmolVLM on the hub, or a vision model at the `endpoint`. `fast` changes nothing.
        """
        from captionzoo.inference.vlm_captioner import VlmCaptioner

        check_choice(run, model, endpoint)
        if endpoint and model:
            from captionzoo.inference.endpoint_captioner import EndpointCaptioner

            return EndpointCaptioner(endpoint, model)
        if model:
            return VlmCaptioner(model)
        if run is not None and not isinstance(run, str | Path):
            return cls.load(run[0]) if len(run) == 1 else EnsembleCaptioner(list(map(cls.load, run)))
        found = Run.find(DEFAULT_RUN if run is None else run, "caption")
        if takes_prompt(found):
            return VlmCaptioner(found)
        return cls(found, CaptionPreprocessing.from_json(found.description.preprocessing))

    @property
    def model(self) -> "Generator":
        """The Keras model. Captioning needs it only to build a program."""
        return self.trained.model

    @property
    def members(self) -> list["Captioner"]:
        """An ensemble's captioners, or this one."""
        return [self]

    @property
    def loaded_size(self) -> int:
        """The side of the square that a picture is read into."""
        return self.preprocessing.loaded_size

    def caption(self, picture: PictureSource, **search: Any) -> str:
        """The best caption for one picture."""
        return self.candidates([picture], **search)[0][0].text

    def captions(self, pictures: Iterable[PictureSource], **search: Any) -> list[str]:
        """The best caption for each picture. They are read and captioned in batches."""
        return [found[0].text for found in self.candidates(pictures, **search)]

    def candidates(self, pictures: Iterable[PictureSource], **search: Any) -> list[list[Candidate]]:
        """For each picture, up to `beams` different captions, best first."""
        # One path or array can be iterated too, and each row of an array would pass for a grey picture.
        if isinstance(pictures, PictureSource) and getattr(pictures, "ndim", None) != 4:
            raise UsageError("This takes several pictures. Put one in a list, or use `caption`.")
        found = []
        with ThreadPoolExecutor() as pool:
            for chunk in in_chunks(pictures, self.chunk_size):
                found += self.search(self.model_inputs(list(pool.map(self.load_picture, chunk))), **search)
        return found

    def load_picture(self, picture: PictureSource) -> Any:
        """What `model_inputs` takes. It can be called from several threads."""
        return load_square(picture, self.loaded_size)

    def model_inputs(self, squares: list[Any]) -> Any:
        """What `search` takes: pixels of the model's size, or its backbone's features."""
        if self.preprocessing.backbone is None:
            return np.stack([resize(square, self.trained.config["picture_size"]) for square in squares])
        return self.backbone(np.stack(squares)).astype("float16")

    def search(
        self,
        inputs: Any,
        seed: int = 0,
        *,
        detail: str = "short",
        prompt: str | None = None,
        prefix: str = "",
        suffix: str = "",
        **search: Any,
    ) -> list[list[Candidate]]:
        """Like `candidates`, from `model_inputs`. The other options are SearchOptions' fields.

        A `prompt` takes the place of the question that `detail` stands for. `prefix` and `suffix` are joined by spaces.
        """
        check_question(detail, prompt, self.takes_prompt)
        found = self._search(inputs, seed, detail, (prompt or "").strip(), **search)
        return [[replace(each, text=_between(prefix, each.text, suffix)) for each in row] for row in found]

    def word_log_probs(self, inputs: Any, candidate: Candidate) -> tuple[list[str], np.ndarray]:
        """A candidate's words, and their log-probabilities [pictures, words] given each of the `model_inputs`."""
        with hidden_stderr():
            from keras import ops

        count, pieces = len(candidate.tokens), self.preprocessing.vocabulary.pieces()
        batch = pack_texts([[candidate.tokens]] * len(inputs), count + 1, self.model.config.max_tokens)
        logits = self.model(batch | self._named(inputs) | self.constants())
        words = [pieces[token].decode(errors="replace").strip() for token in candidate.tokens]
        return words, ops.convert_to_numpy(ops.log_softmax(logits))[:, range(count), candidate.tokens]

    def search_options(self, **search: Any) -> SearchOptions:
        """By default, a caption may be as long as nearly all that the model learned from."""
        longest = max(self.preprocessing.longest_caption, search.get("min_length", 0))
        options = SearchOptions(max_length=search.pop("max_length", longest), **search)
        if options.max_length > (limit := min(member.trained.config["max_tokens"] for member in self.members)):
            raise UsageError(f"This model writes at most {limit} tokens.")
        return options

    def prepare(self) -> None:
        """Builds the programs for the default search, so that no caption waits for them."""
        for count in (1, 2):
            self.captions(np.zeros((count, 8, 8, 3), "uint8"))

    @cached_property
    def searcher(self) -> Search:
        """The search from tensors to tokens."""
        identities = [member.trained.identity for member in self.members]
        name = " and ".join(member.trained.name for member in self.members)
        identity = identities if all(identities) else None
        return Search(name, identity, lambda: (self.model, self.constants()), self.trained.use_xla)

    def constants(self) -> Arrays:
        """What goes beside every batch of pictures."""
        return {"fourier": self.model.config.fourier()}

    def _search(self, inputs: Any, seed: int, detail: str, prompt: str, **search: Any) -> list[list[Candidate]]:
        named = self._named(inputs)
        seeds = seeds_of(next(iter(named.values())), seed)
        return list(map(self._distinct, self.searcher(named, self.search_options(**search), seeds)))

    def _named(self, inputs: Any) -> Arrays:
        return {"pictures": inputs}

    def _distinct(self, beams: Found) -> list[Candidate]:
        by_text: dict[str, Candidate] = {}
        for tokens, score in beams:
            text = self.preprocessing.vocabulary.decode(tokens)
            by_text.setdefault(text, Candidate(text, score, tuple(np.trim_zeros(tokens, "b").tolist())))
        return list(by_text.values())

    @cached_property
    def backbone(self) -> LayerProgram:
        """The frozen backbone, of a run that has one."""
        assert self.preprocessing.backbone
        return backbone_program(self.preprocessing.backbone)


class EnsembleCaptioner(Captioner):
    """Writes by the mean of its members' probabilities. Each sees the picture in its own way."""

    def __init__(self, members: list[Captioner]) -> None:
        if not members:
            raise UsageError("Name one run or more.")
        if any(member.takes_prompt for member in members):
            raise UsageError("SmolVLM cannot be part of an ensemble. Name its run alone.")
        first = members[0].preprocessing.vocabulary.to_json()
        if any(member.preprocessing.vocabulary.to_json() != first for member in members):
            raise UserError("These runs have different vocabularies. Train an ensemble's runs on one prepared folder.")
        self.trained = members[0].trained
        self.preprocessing = members[0].preprocessing
        self._members = members

    @cached_property
    def model(self) -> "Generator":
        from captionzoo.zoo.ensemble import Ensemble

        return Ensemble([member.model for member in self.members])

    @property
    def members(self) -> list[Captioner]:
        return self._members

    def load_picture(self, picture: PictureSource) -> list[np.ndarray]:
        return [member.load_picture(picture) for member in self.members]

    def model_inputs(self, squares: list[Any]) -> list[np.ndarray]:
        return [member.model_inputs([each[index] for each in squares]) for index, member in enumerate(self.members)]

    def constants(self) -> Arrays:
        return {f"{index}.fourier": member.constants()["fourier"] for index, member in enumerate(self.members)}

    def _named(self, inputs: Any) -> Arrays:
        return {f"{index}.pictures": each for index, each in enumerate(inputs)}


def takes_prompt(run: Run) -> bool:
    """Whether the run's model is asked a question, as SmolVLM is. Nothing is loaded to tell."""
    return "describer" in run.description.preprocessing


def check_choice(run: object, model: str | None, endpoint: str | None) -> None:
    """Refuses options that name two captioners, or half of one."""
    if run and (endpoint or model):
        raise UsageError("--run names a captioner of its own. Leave out --endpoint and --model, or --run.")
    if endpoint and not model:
        raise UsageError("--endpoint needs --model NAME, the name that the server gives its model.")


def check_question(detail: str, prompt: str | None, can_be_asked: bool) -> None:
    """Refuses a `detail` or `prompt` that is wrong, or that the model would ignore."""
    if detail not in DETAILS:
        raise unknown_name("detail", detail, DETAILS)
    if not can_be_asked and (prompt or detail != "short"):
        raise UsageError("This run writes one kind of caption. Leave out --detail and --prompt, or use SmolVLM.")
    if len(prompt or "") > MAX_PROMPT_CHARACTERS:
        raise UsageError(f"A prompt can have {MAX_PROMPT_CHARACTERS:,} characters at most. Shorten it.")


def seeds_of(inputs: np.ndarray, seed: int) -> np.ndarray:
    """Seeded by content, so that a picture's draws are the same wherever it stands in a list."""
    return np.array([zlib.crc32(row.tobytes(), seed % 2**32) >> 1 for row in inputs], "int32")


def _between(prefix: str, text: str, suffix: str) -> str:
    return " ".join(filter(None, (prefix.strip(), text, suffix.strip())))
