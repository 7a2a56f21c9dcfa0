"""SmolVLM: SigLIP's encoder turns a picture into vectors that stand in a Llama's prompt."""

from dataclasses import dataclass
from typing import Any

from captionzoo.pretrained.language_models import LlamaCheckpoint
from captionzoo.pretrained.layer_programs import LayerProgram
from captionzoo.pretrained.subwords import Subwords


class PictureSubwords(Subwords):
    """The answer is begun with "The image shows". Left to itself, it may start a list or read out a sign."""

    opener, closer = "Ġshows", "<end_of_utterance>"

    def question(self, text: str, vectors: int) -> list[int]:
        """The picture is shown whole, as one tile."""
        edge = self.named("<fake_token_around_image>")
        picture = [edge, self.named("<global-img>"), *range(-1, -1 - vectors, -1), edge]
        asked = [*self.encode("User:"), *picture, *self.encode(text), self.named(self.closer)]
        return [self.named("<|im_start|>"), *asked, *self.encode("\nAssistant: The image")]


@dataclass(frozen=True)
class SmolVlmCheckpoint(LlamaCheckpoint):
    subwords_class: type[Subwords] = PictureSubwords
    prefix: str = "model.text_model"

    @property
    def picture_size(self) -> int:
        return self.settings["vision_config"]["image_size"]

    def tower(self) -> LayerProgram:
        """From uint8 pictures of `picture_size` to their vectors."""
        return LayerProgram(f"the picture tower of {self.files.name}", ["tower", self.files.revision], self._tower)

    def _tower(self, policy: str) -> Any:
        from captionzoo.pretrained.smolvlm_tower import PictureTower

        return PictureTower(self.files, policy)
