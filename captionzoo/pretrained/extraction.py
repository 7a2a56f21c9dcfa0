"""Fills a feature store with whatever it lacks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from captionzoo.data_pipeline.batching.augment import augment
from captionzoo.data_pipeline.features import BackboneSpec, FeatureStore
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.errors import UserError
from captionzoo.pretrained.backbones import backbone_program
from captionzoo.pretrained.layer_programs import LayerProgram
from captionzoo.progress import ProgressBar
from captionzoo.runtime.devices import lane_count, on_gpu


class Picture(Protocol):
    @property
    def path(self) -> Any: ...

    @property
    def digest(self) -> str: ...


def ensure_features(
    spec: BackboneSpec, pictures: Iterable[Picture], views: int = 1, extract: LayerProgram | None = None
) -> FeatureStore:
    """Each batch is stored as soon as it is computed, so an interrupted call loses only that batch."""
    store = FeatureStore(spec)
    by_digest = {picture.digest: picture for picture in pictures}
    missing = store.missing([(digest, view) for view in range(views) for digest in by_digest])
    if not missing:
        return store

    extract = extract or backbone_program(spec)
    jobs = [(by_digest[digest], view) for digest, view in missing]
    at_once = 32 if on_gpu() else 8 * lane_count()
    batches = [jobs[start : start + at_once] for start in range(0, len(jobs), at_once)]
    with ProgressBar(label="Picture features", total=len(jobs), unit="picture") as progress:
        for batch, pixels in zip(batches, _load_ahead(batches, spec.picture_size), strict=True):
            features = extract(pixels)
            if not (np.abs(features) <= np.finfo(np.float16).max).all():
                raise UserError(f"{spec.name} gives features that are not finite in float16. Check its weights.")
            store.write([picture.digest for picture, _ in batch], [view for _, view in batch], features)
            progress.update(len(batch))
    return store


def load_view(picture: Picture, view: int, size: int) -> np.ndarray:
    """Views 0 and 1 are the whole picture, later ones are cropped and recoloured, and odd ones are mirrored."""
    mirror = view % 2 == 1
    if view < 2:
        pixels = load_square(picture.path, size)[:, :: -1 if mirror else 1]
    else:
        rng = np.random.default_rng([int(picture.digest, 16), view])
        pixels = augment(load_square(picture.path, size * 3 // 2), size, rng, mirror=mirror)
    # Checked after decoding, so that a file replaced in between is caught too.
    if hashlib.sha256(picture.path.read_bytes()).hexdigest() != picture.digest:
        raise UserError(f"{picture.path} has changed since the data was prepared. Prepare the data again.")
    return pixels


def _load_ahead(batches: Sequence[Sequence[tuple[Picture, int]]], size: int) -> Iterator[np.ndarray]:
    """Decodes the next batch while the backbone works on this one."""
    with ThreadPoolExecutor() as pool:
        loading = []
        for batch in batches:
            loading.append([pool.submit(load_view, picture, view, size) for picture, view in batch])
            if len(loading) == 2:
                yield np.stack([job.result() for job in loading.pop(0)])
        yield np.stack([job.result() for job in loading.pop()])
