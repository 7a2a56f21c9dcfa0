"""What every captioner shares: its config, and the step from a picture to a grid of vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops

from captionzoo.data_pipeline.fourier import fourier_features
from captionzoo.errors import UsageError, unknown_name
from captionzoo.zoo.contracts import Batch, Generator, Tensor
from captionzoo.zoo.layers import Composite, Linear, TiedEmbedding, layer_norm
from captionzoo.zoo.presets import captioner_presets
from captionzoo.zoo.stem import ConvStage, cut_patches

SOURCES = ("pixels", "cnn", "backbone")


@dataclass(frozen=True)
class CaptionerConfig:
    width: int = 128
    heads: int = 4
    dropout: float = 0.0
    max_tokens: int = 128
    source: str = "cnn"
    picture_size: int = 64
    patch_size: int = 4
    cnn_stages: int = 2  # each halves the grid and doubles the channels, ending at `cnn_width`
    cnn_width: int = 0  # 0 is `width`
    batch_norm: bool = False
    # Set from the data and the backbone.
    vocabulary_size: int = 0
    backbone_grid: int = 0
    backbone_width: int = 0

    def __post_init__(self) -> None:
        if self.source not in SOURCES:
            raise unknown_name("picture source", self.source, SOURCES)
        if min(self.width, self.heads, self.patch_size, self.picture_size, self.max_tokens) < 1:
            raise UsageError("width, heads, patch_size, picture_size and max_tokens must be 1 or more.")
        if self.dropout >= 1:
            raise UsageError("dropout must be below 1.")
        if self.width % self.heads:
            raise UsageError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if self.source != "backbone" and self.picture_size % self.cell_size:
            raise UsageError(f"picture_size ({self.picture_size}) must be a multiple of {self.cell_size}.")

    @property
    def cell_size(self) -> int:
        return self.patch_size * (2**self.cnn_stages if self.source == "cnn" else 1)

    def fourier(self) -> np.ndarray:
        """The position features that the input side hands in beside every batch."""
        if self.source == "backbone":
            return fourier_features(self.backbone_grid, pooled_token=True)
        return fourier_features(self.picture_size // self.cell_size)


class PictureGrid(Composite):
    """Pixels, a CNN's output or a frozen backbone's features, with their positions: [pictures, cells, width]."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.config = config
        stage_count = config.cnn_stages if config.source == "cnn" else 0
        channels = (config.cnn_width if stage_count else 0) or config.width
        self.embed = Linear(channels >> stage_count)
        self.stages = [ConvStage(channels >> halvings, config.batch_norm) for halvings in reversed(range(stage_count))]
        self.narrow = Linear(config.width) if channels != config.width else None
        self.embed_pooled = Linear(config.width) if config.source == "backbone" else None
        self.place = Linear(config.width)
        self.norm = layer_norm()

    def call(self, pictures: Tensor, fourier: Tensor) -> Tensor:
        if self.embed_pooled is not None:
            # Backbones differ widely in scale. Their pooled vector says the most, so every cell is told it.
            features = ops.cast(ops.rms_normalization(ops.cast(pictures, "float32"), epsilon=1e-6), self.compute_dtype)
            grid = self.embed(features) + self.embed_pooled(features[:, :1])
        else:
            grid = self.embed(ops.cast(cut_patches(pictures, self.config.patch_size), self.compute_dtype) / 64 - 2)
        for stage in self.stages:
            grid = stage(grid)
        if self.narrow is not None:
            grid = self.narrow(ops.relu(grid))
        # Equal to projecting each cell joined with its Fourier features, without repeating those for every picture.
        return self.norm(ops.reshape(grid, (-1, fourier.shape[0], self.config.width)) + self.place(fourier))


class Captioner(Generator):
    """A generator whose inputs are `pictures` (uint8 pixels, or backbone features) and `fourier`."""

    task = "caption"
    presets = captioner_presets()

    def __init__(self, config: CaptionerConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.grid = PictureGrid(config)
        self.words = TiedEmbedding(config.vocabulary_size, config.width)
        self.final_norm = layer_norm()

    def picture_grid(self, inputs: Batch) -> Tensor:
        """[pictures, cells, width]. An objective that needs the grid too makes it once, and hands it in as `grid`."""
        return inputs["grid"] if "grid" in inputs else self.grid(inputs["pictures"], inputs["fourier"])

    def decode(self, memory: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        """Like `score`, but stops at the vectors [pictures, length, width] that logits are made from."""
        raise NotImplementedError

    def logits(self, hidden: Tensor, shortlist: Tensor | None = None) -> Tensor:
        return self.words.logits(self.final_norm(hidden), shortlist)

    def score(self, memory: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.logits(self.decode(memory, tokens, positions))

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        """A training batch may carry a `shortlist` of the only words to score."""
        return self.logits(self.decode(self.encode(batch), batch["tokens"], batch["positions"]), batch.get("shortlist"))

    def example_batch(self) -> Batch:
        config, fourier = self.config, self.config.fourier()
        if config.source == "backbone":
            pictures = np.zeros((1, len(fourier), config.backbone_width), "float16")
        else:
            pictures = np.zeros((1, config.picture_size, config.picture_size, 3), "uint8")
        text = np.zeros((1, 2), "int32")
        return {"pictures": pictures, "fourier": fourier, "tokens": text, "positions": text}
