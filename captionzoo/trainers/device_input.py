"""Crops and recolours training pictures on the device, which also keeps them if they fit."""

import subprocess
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from keras import ops

from captionzoo.data_pipeline.batching.batches import CaptionBatches, Pixels, PixelsForDevice
from captionzoo.trainers.task import Job
from captionzoo.zoo.contracts import Batch, Tensor

SHARE_OF_MEMORY = 0.25  # that the pictures may take


def augmenting_on_device(job: Job) -> Job:
    """The same job, with the same pictures but for rounding."""
    batches = job.training_batches
    if not (isinstance(batches, CaptionBatches) and isinstance(batches.source, Pixels) and batches.source.strength):
        return job
    pixels = batches.source
    indices = np.unique(batches.rows.pictures)
    fits = len(indices) * pixels.loaded_size**2 * 3 <= SHARE_OF_MEMORY * gpu_bytes()
    return replace(
        job,
        training_batches=replace(batches, source=PixelsForDevice(pixels, indices if fits else None)),
        constants=job.constants | ({"resident_pictures": pixels.load(indices)} if fits else {}),
        augment=partial(_varied, size=pixels.size),
    )


def gpu_bytes() -> int:
    """The memory of the smallest card, or 0 if the driver does not say."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return min(map(int, subprocess.check_output(query, text=True, timeout=30).split())) * 2**20
    return 0


def _varied(batch: Batch, size: int) -> Batch:
    """What `augment.vary` does with Pillow, as three products."""
    resident = "resident_rows" in batch
    pictures = ops.take(batch["resident_pictures"], batch["resident_rows"], axis=0) if resident else batch["pictures"]
    left, top, right, bottom = ops.unstack(batch["crops"], axis=1)
    down = _bilinear(top, bottom, pictures.shape[1], size)
    across = _bilinear(left, right, pictures.shape[2], size)
    across = ops.where(batch["mirrored"][:, None, None], ops.flip(across, axis=1), across)
    cropped = ops.einsum("pyh,phwc->pywc", down, ops.cast(pictures, "float32"))
    cropped = ops.einsum("pxw,pywc->pyxc", across, cropped)
    colours = batch["colours"][:, None, None]
    recoloured = ops.sum(colours[..., :3] * cropped[..., None, :], axis=-1) + colours[..., 3]
    return batch | {"pictures": ops.cast(ops.round(ops.clip(recoloured, 0, 255)), "uint8")}


def _bilinear(start: Tensor, end: Tensor, side: int, size: int) -> Tensor:
    """[pictures, size, side]: how much each new pixel takes of each old one. Shrinking widens the filter."""
    scale = ((end - start) * side / size)[:, None, None]
    centres = start[:, None, None] * side + (ops.arange(size, dtype="float32")[:, None] + 0.5) * scale
    weights = ops.relu(1 - ops.abs(ops.arange(side, dtype="float32") + 0.5 - centres) / ops.maximum(scale, 1.0))
    return weights / ops.sum(weights, axis=-1, keepdims=True)
