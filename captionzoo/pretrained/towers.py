"""A CLIP's or SigLIP's unit vectors for pictures and texts. Each is computed once and kept in the cache."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.errors import UserError
from captionzoo.pretrained import clip
from captionzoo.pretrained.backbones import load_text_tower, resolve_backbone
from captionzoo.pretrained.extraction import Picture, ensure_features
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.weights import explaining_mismatch

PICTURE, TEXT = 0, 1  # as views in a store of single vectors
CHUNK = 256  # inputs stored at a time
Reader = Callable[[Sequence[Any]], np.ndarray]


class Towers:
    def __init__(self, files: ModelFiles) -> None:
        config = files.json("config.json")
        self.files, self.is_clip = files, config.get("model_type") == "clip"
        if not self.is_clip and config.get("model_type") != "siglip":
            raise UserError(f"{files.name} is a {config.get('model_type')} model. A scorer must be a CLIP or a SigLIP.")
        if self.is_clip:
            with explaining_mismatch(files.name):
                size = clip.clip_config(files, "vision")["image_size"]
            self.spec = BackboneSpec(
                files.name, files.revision, size, config.get("projection_dim", clip.PROJECTION_WIDTH)
            )
        else:
            self.spec = resolve_backbone(
                files.name if Path(files.name).is_absolute() else f"{files.name}@{files.revision}"
            )

    def pictures(self, pictures: Sequence[Picture]) -> np.ndarray:
        digests = [picture.digest for picture in pictures]
        if self.is_clip:
            return self._kept(digests, [each.path for each in pictures], PICTURE, lambda: self._picture_reader)
        store = ensure_features(self.spec, pictures)  # which a captioner on this backbone may have filled
        chunks = (digests[start : start + CHUNK] for start in range(0, len(digests), CHUNK))
        return _unit(np.concatenate([store.read(chunk, [0] * len(chunk))[:, 0].copy() for chunk in chunks]))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        return self._kept(digests, texts, TEXT, lambda: self._text_reader)

    @cached_property
    def _picture_reader(self) -> Reader:
        return clip.picture_reader(self.files)

    @cached_property
    def _text_reader(self) -> Reader:
        return clip.text_reader(self.files) if self.is_clip else load_text_tower(self.spec)

    def _kept(self, digests: list[str], inputs: Sequence[Any], view: int, reader: Callable[[], Reader]) -> np.ndarray:
        store, by_digest = FeatureStore(replace(self.spec, grid=0)), dict(zip(digests, inputs, strict=True))
        missing = [digest for digest, _ in store.missing([(digest, view) for digest in by_digest])]
        for start in tqdm(range(0, len(missing), CHUNK), "Scorer vectors", disable=None, leave=False, delay=2):
            chunk = missing[start : start + CHUNK]
            with explaining_mismatch(self.files.name):
                vectors = _unit(reader()([by_digest[digest] for digest in chunk]))
            store.write(chunk, [view] * len(chunk), vectors)
        return _unit(store.read(digests, [view] * len(digests))[:, 0])


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype("float32")
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
