"""A captioner's options, and where its pictures come from."""

from dataclasses import dataclass

from captionzoo.data_pipeline.batching.batches import Features, PictureSource, Pixels
from captionzoo.data_pipeline.prepared import PreparedData
from captionzoo.data_pipeline.preprocessing import CaptionPreprocessing
from captionzoo.errors import UsageError

CROP_ROOM = 1.5  # pictures are stored this much larger than the model's input, so that crops stay sharp


@dataclass(frozen=True)
class Options:
    """The task's own settings."""

    backbone: str = ""  # a hub name or folder; without one the model learns from pixels
    grid: int = 4  # a backbone's patches are pooled to grid x grid
    views: int = 1  # cached augmentations of each picture, for a backbone
    feature_dropout: float = 0.3  # share of a backbone's features hidden in training
    augment: float = 1.0  # strength of cropping and recolouring pixels; 0 turns off mirroring too
    word_dropout: float = 0.2
    sampled_softmax: bool = True
    row_tokens: int = 0  # how much of a picture's captions is decoded each time that it is seen; 0 is all
    contrastive: float = 0.0  # weight of the side loss that matches pictures with their words
    mixup: float = 0.0  # the alpha of the Beta distribution by which two pictures are blended
    reward_weight: float = 10.0  # in self-critical training, against the next-token loss

    def __post_init__(self) -> None:
        if min(self.grid, self.views) < 1 or max(self.word_dropout, self.feature_dropout) >= 1:
            raise UsageError("grid and views must be 1 or more, and word_dropout and feature_dropout below 1.")


def picture_source(
    data: PreparedData, split: str, preprocessing: CaptionPreprocessing, size: int, options: Options
) -> PictureSource:
    """Stored pixels, or a backbone's features, which are computed now if they must be."""
    if preprocessing.backbone is None:
        return Pixels(data, preprocessing.loaded_size, size, options.augment)
    from captionzoo.pretrained.extraction import ensure_features

    store = ensure_features(preprocessing.backbone, data.pictures(data.split(split).pictures), options.views)
    return Features(data, store, options.views, options.feature_dropout)
