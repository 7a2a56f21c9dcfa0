"""SmolVLM and SmolVLM2: SigLIP's encoder turns a picture into vectors that stand in a Llama's prompt."""

from dataclasses import dataclass
from typing import Any

from captionzoo.data_pipeline.features import BackboneSpec
from captionzoo.errors import UserError
from captionzoo.pretrained.language_models import LlamaCheckpoint
from captionzoo.pretrained.layer_programs import LayerProgram, lazy_layer
from captionzoo.pretrained.subwords import Subwords
from captionzoo.pretrained.weights import explaining_mismatch

MODEL_TYPES = ("idefics3", "smolvlm")  # one network under two names


class PictureSubwords(Subwords):
    """An answer follows "Assistant:", so it begins with a space."""

    opener, closer = ":", "<end_of_utterance>"

    def question(self, text: str, vectors: int) -> list[int]:
        """The picture is shown whole, as one tile. With no `vectors`, there is none."""
        edge = self.named("<fake_token_around_image>")
        picture = [edge, self.named("<global-img>"), *range(-1, -1 - vectors, -1), edge] if vectors else []
        asked = [*self.encode("User:"), *picture, *self.encode(text), self.named(self.closer)]
        return [self.named("<|im_start|>"), *asked, *self.encode("\nAssistant")]

    def answer(self, text: str) -> list[int]:
        """A text's tokens, as they follow the opener."""
        return self.encode(f" {text}")


@dataclass(frozen=True)
class SmolVlmCheckpoint(LlamaCheckpoint):
    """The decoder, and the picture tower beside it."""

    home = "captionzoo.zoo.smolvlm:SmolVlm"
    subwords_class: type[Subwords] = PictureSubwords
    prefix: str = "model.text_model"

    def __post_init__(self) -> None:
        if (kind := self.settings.get("model_type")) not in MODEL_TYPES:
            raise UserError(
                f"{self.files.name} is a {kind} model. Choose a SmolVLM, such as HuggingFaceTB/SmolVLM-256M-Instruct."
            )

    def shape(self) -> dict[str, Any]:
        side = self.picture_size // self.settings["vision_config"]["patch_size"] // self.settings["scale_factor"]
        return super().shape() | {"picture_vectors": side**2}

    @property
    def picture_size(self) -> int:
        """The side of the square that the tower sees."""
        with explaining_mismatch(self.files.name):
            return self.settings["vision_config"]["image_size"]

    @property
    def spec(self) -> BackboneSpec:
        """For the feature store, which keeps a picture's vectors end to end."""
        with explaining_mismatch(self.files.name):
            shape = self.shape()
        width = shape["picture_vectors"] * shape["width"]
        return BackboneSpec(self.files.name, self.files.revision, self.picture_size, width, grid=0)

    def tower(self) -> LayerProgram:
        """From uint8 pictures of `picture_size` to their vectors."""
        layer = lazy_layer("smolvlm_tower:PictureTower", self.files)
        return LayerProgram(f"the picture tower of {self.files.name}", ["tower", self.files.revision], layer)
