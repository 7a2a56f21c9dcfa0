"""CLIPScore (Hessel et al., 2021): how well a text fits a picture, without references."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.prepared import Picture
from captionzoo.errors import UserError
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.towers import Towers
from captionzoo.zoo.published import SIGLIP

WEIGHT = 2.5
PREFIX = "A photo depicts "  # part of the published metric, so of an untuned CLIP's texts only


class ClipScorer:
    """`scorer` is a CLIP's or SigLIP's hub name or folder, or a run that fine-tuned one. By default, SigLIP."""

    def __init__(self, scorer: str | Path | None = None) -> None:
        run = Run.find(scorer, "relevance") if scorer and Run.is_named_by(scorer) else None
        files = find_model(**run.description.preprocessing["towers"]) if run else find_model(str(scorer or SIGLIP))
        self.towers, self.tuned = Towers(files), run.load_model() if run else None
        self.name = f"{run.name}, fine-tuned from {files.name}" if run else files.name

    def scores(self, pictures: Sequence[str | Path], texts: Sequence[str]) -> np.ndarray:
        """One for each picture file and its text. They compare only with scores by the same model."""
        if len(pictures) != len(texts) or not len(texts):
            raise UserError(f"Give as many pictures as texts, and one or more, not {len(pictures)} and {len(texts)}.")
        if self.towers.is_clip and not self.tuned:
            texts = [PREFIX + text for text in texts]
        files = {path: _picture(Path(path)) for path in dict.fromkeys(pictures)}
        seen, read = self.adapted(self.towers.pictures([files[path] for path in pictures]), self.towers.texts(texts))
        return self.scaled(np.sum(seen * read, axis=1))

    def adapted(self, pictures: np.ndarray, texts: np.ndarray) -> list[np.ndarray]:
        return [*map(np.asarray, self.tuned.adapt(pictures, texts))] if self.tuned else [pictures, texts]

    def scaled(self, cosines: np.ndarray) -> np.ndarray:
        """CLIPScore clamps at 0. Most of SigLIP's cosines for poor captions are negative, and would all tie there."""
        return WEIGHT * (np.maximum(cosines, 0) if self.towers.is_clip else cosines)


def _picture(path: Path) -> Picture:
    if not path.is_file():
        raise UserError(f"There is no picture {path}.")
    with path.open("rb") as content:
        return Picture(path.name, path, hashlib.file_digest(content, "sha256").hexdigest())
