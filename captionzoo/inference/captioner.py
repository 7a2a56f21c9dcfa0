"""Captions pictures with a trained run."""

import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.augment import resize
from captionzoo.data_pipeline.pictures import PictureSource, load_square
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UsageError
from captionzoo.inference.search import CompiledSearch, in_chunks
from captionzoo.runtime.devices import has_bfloat16, on_gpu
from captionzoo.zoo.contracts import ZooModel


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    tokens: tuple[int, ...]


class Captioner:
    """A picture is a path, encoded bytes, a Pillow picture or an array. `search` options are SearchOptions' fields."""

    def __init__(self, model: ZooModel, preprocessing: CaptionPreprocessing, fast: bool = False) -> None:
        self.model, self.preprocessing, self.fast = model, preprocessing, fast
        self.compiled = CompiledSearch(model, {"fourier": model.config.fourier()})

    @classmethod
    def load(cls, run: str | Path | None = None, *, fast: bool = False) -> "Captioner":
        """Loads a run's best weights; without a run, the bundled captioner. `fast` lets a backbone use bfloat16."""
        found = Run.find(run, "caption")
        model = found.load_model()
        model.words.freeze()
        return cls(model, CaptionPreprocessing.from_json(found.description.preprocessing), fast)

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

    def load_picture(self, picture: PictureSource) -> np.ndarray:
        return load_square(picture, self.preprocessing.loaded_size)

    def model_inputs(self, squares: list[np.ndarray]) -> np.ndarray:
        if self.preprocessing.backbone is None:
            return np.stack([resize(square, self.model.config.picture_size) for square in squares])
        return self._backbone(np.stack(squares)).astype("float16")

    def search(self, inputs: np.ndarray, seed: int = 0, **search: Any) -> list[list[Candidate]]:
        # Seeded by content, so that a picture's draws are the same wherever it stands in a list.
        seeds = np.array([zlib.crc32(row.tobytes(), seed % 2**32) >> 1 for row in inputs], "int32")
        found = self.compiled({"pictures": inputs}, self.search_options(**search), seeds)
        return [self._distinct(beams) for beams in found]

    def search_options(self, **search: Any) -> SearchOptions:
        longest = max(self.preprocessing.longest_caption, search.get("min_length", 0))
        options = SearchOptions(max_length=search.pop("max_length", longest), **search)
        if options.max_length > self.model.config.max_tokens:
            raise UsageError(f"This model writes at most {self.model.config.max_tokens} tokens.")
        return options

    def _distinct(self, beams: list[tuple[np.ndarray, float]]) -> list[Candidate]:
        by_text: dict[str, Candidate] = {}
        for tokens, score in beams:
            text = self.preprocessing.vocabulary.decode(tokens)
            by_text.setdefault(text, Candidate(text, score, tuple(np.trim_zeros(tokens, "b").tolist())))
        return list(by_text.values())

    @cached_property
    def _backbone(self) -> Callable[[np.ndarray], np.ndarray]:
        from captionzoo.pretrained.backbones import load_backbone
        from captionzoo.pretrained.frozen import in_fixed_batches

        assert self.preprocessing.backbone
        halved = self.fast and has_bfloat16()
        backbone = load_backbone(self.preprocessing.backbone, "mixed_bfloat16" if halved else "float32")
        # In float32 nearly all the time goes to matrix products, and compiling would only delay the first caption.
        return in_fixed_batches(backbone, 16 if on_gpu() else 1, xla=halved and backbone.suits_xla)
