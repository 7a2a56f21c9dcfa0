"""A CLIP's or SigLIP's unit vectors for pictures and texts. Each is computed once and kept in the cache."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.data_pipeline.pictures import load_image
from captionzoo.errors import UserError
from captionzoo.pretrained.backbones import load_text_tower, resolve_backbone
from captionzoo.pretrained.extraction import Picture, ensure_features
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.layer_programs import TEXT_BATCH, LayerProgram, lazy_layer
from captionzoo.pretrained.settings import CLIP_PADDING, CLIP_WIDTH, clip_config
from captionzoo.pretrained.subwords import read_tokenizer
from captionzoo.pretrained.weights import explaining_mismatch
from captionzoo.progress import ProgressBar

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
                size = clip_config(files, "vision")["image_size"]
            self.spec = BackboneSpec(files.name, files.revision, size, config.get("projection_dim", CLIP_WIDTH))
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
        return _clip_picture_reader(self.files)

    @cached_property
    def _text_reader(self) -> Reader:
        return _clip_text_reader(self.files) if self.is_clip else load_text_tower(self.spec)

    def _kept(self, digests: list[str], inputs: Sequence[Any], view: int, reader: Callable[[], Reader]) -> np.ndarray:
        store, by_digest = FeatureStore(replace(self.spec, grid=0)), dict(zip(digests, inputs, strict=True))
        missing = [digest for digest, _ in store.missing([(digest, view) for digest in by_digest])]
        for start in ProgressBar(range(0, len(missing), CHUNK), "Scorer vectors"):
            chunk = missing[start : start + CHUNK]
            with explaining_mismatch(self.files.name):
                vectors = _unit(reader()([by_digest[digest] for digest in chunk]))
            store.write(chunk, [view] * len(chunk), vectors)
        return _unit(store.read(digests, [view] * len(digests))[:, 0])


def _clip_picture_reader(files: ModelFiles) -> Callable[[Sequence[Any]], np.ndarray]:
    """From pictures to their vectors."""
    size = clip_config(files, "vision")["image_size"]
    embed = LayerProgram(files.name, ["pictures", files.revision], lazy_layer("clip:ClipPictureTower", files))
    return lambda pictures: embed(np.stack([_middle(picture, size) for picture in pictures]))


def _clip_text_reader(files: ModelFiles) -> Callable[[Sequence[str]], np.ndarray]:
    """From texts to their vectors."""
    length = clip_config(files, "text")["max_position_embeddings"]
    tokenizer = read_tokenizer(files)
    tokenizer.enable_truncation(length)
    embed = LayerProgram(files.name, ["texts", files.revision], lazy_layer("clip:ClipTextTower", files), TEXT_BATCH)

    def embed_texts(texts: Sequence[str]) -> np.ndarray:
        rows = [each.ids + [CLIP_PADDING] * (length - len(each.ids)) for each in tokenizer.encode_batch(list(texts))]
        return embed(np.array(rows, "int32"))

    return embed_texts


def _middle(picture: Any, size: int) -> np.ndarray:
    """CLIP learned from the middle square of each picture."""
    whole = Image.fromarray(load_image(picture))
    width, height = (side * size // min(whole.size) for side in whole.size)
    left, top = (width - size) // 2, (height - size) // 2
    box = np.array([left, top, left + size, top + size]) * np.tile(np.divide(whole.size, (width, height)), 2)
    return np.asarray(whole.resize((size, size), Image.Resampling.BICUBIC, tuple(np.minimum(box, whole.size * 2))))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype("float32")
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
