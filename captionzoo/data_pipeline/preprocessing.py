"""The one description of how pictures and text reach a captioner: in training, inference and export alike."""

from dataclasses import asdict, dataclass
from typing import Any

from captionzoo.data_pipeline.features import BackboneSpec
from captionzoo.data_pipeline.vocabulary import Vocabulary


@dataclass(frozen=True)
class CaptionPreprocessing:
    """A picture is squashed to `loaded_size`, and from there to the model's own size or through the backbone."""

    vocabulary: Vocabulary
    loaded_size: int
    backbone: BackboneSpec | None
    longest_caption: int  # in tokens; decoding stops there by default

    def to_json(self) -> dict[str, Any]:
        return {
            "loaded_size": self.loaded_size,
            "backbone": self.backbone and asdict(self.backbone),
            "longest_caption": self.longest_caption,
            "vocabulary": self.vocabulary.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "CaptionPreprocessing":
        backbone = stored["backbone"] and BackboneSpec(**stored["backbone"])
        return cls(
            Vocabulary.from_json(stored["vocabulary"]), stored["loaded_size"], backbone, stored["longest_caption"]
        )
