"""Captions pictures with a trained run."""

import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.augment import resize
from captionzoo.data_pipeline.pictures import PictureSource, load_square
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UsageError, UserError
from captionzoo.inference.runs import Trained
from captionzoo.inference.search import Found, Search, in_chunks
from captionzoo.pretrained.backbones import backbone_program
from captionzoo.pretrained.layer_programs import LayerProgram
from captionzoo.runtime.programs import Arrays

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import Generator


@dataclass(frozen=True)
class Candidate:
    """A caption, with its log-probability divided by the length penalty."""

    text: str
    score: float
    tokens: tuple[int, ...]


class Captioner:
    """A picture is a path, encoded bytes, a Pillow picture or an array. `search` options are SearchOptions' fields."""

    def __init__(self, model: "Generator | Run", preprocessing: CaptionPreprocessing) -> None:
        """Takes a Keras model that you trained yourself. `load` is for runs."""
        self.trained = Trained(model)
        self.preprocessing = preprocessing

    @classmethod
    def load(cls, run: str | Path | Sequence[str | Path] | None = None, *, fast: bool = False) -> "Captioner":
        """Loads a run's best weights, or several runs' as an ensemble. It is fast with or without `fast`."""
        if run is not None and not isinstance(run, str | Path):
            return cls.load(run[0]) if len(run) == 1 else EnsembleCaptioner(list(map(cls.load, run)))
        found = Run.find(run, "caption")
        return cls(found, CaptionPreprocessing.from_json(found.description.preprocessing))

    @property
    def model(self) -> "Generator":
        """The Keras model. Captioning needs it only to build a program."""
        return self.trained.model

    @property
    def members(self) -> list["Captioner"]:
        """An ensemble's captioners, or this one."""
        return [self]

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
            for chunk in in_chunks(pictures):
                found += self.search(self.model_inputs(list(pool.map(self.load_picture, chunk))), **search)
        return found

    def load_picture(self, picture: PictureSource) -> Any:
        """What `model_inputs` takes. It can be called from several threads."""
        return load_square(picture, self.preprocessing.loaded_size)

    def model_inputs(self, squares: list[Any]) -> Any:
        """What `search` takes: pixels of the model's size, or its backbone's features."""
        if self.preprocessing.backbone is None:
            return np.stack([resize(square, self.trained.config["picture_size"]) for square in squares])
        return self.backbone(np.stack(squares)).astype("float16")

    def search(self, inputs: Any, seed: int = 0, **search: Any) -> list[list[Candidate]]:
        """Like `candidates`, from `model_inputs`."""
        named = self._named(inputs)
        # Seeded by content, so that a picture's draws are the same wherever it stands in a list.
        seeds = np.array([zlib.crc32(row.tobytes(), seed % 2**32) >> 1 for row in next(iter(named.values()))], "int32")
        return list(map(self._distinct, self.searcher(named, self.search_options(**search), seeds)))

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
