"""SmolVLM: SigLIP's encoder turns a picture into vectors that stand in a Llama's prompt."""

from dataclasses import dataclass

from keras import ops

from captionzoo.pretrained.frozen import Tensor, renamed
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.language_models import LlamaCheckpoint
from captionzoo.pretrained.subwords import Subwords
from captionzoo.pretrained.vision_transformers import SIGLIP_DEFAULTS, WEIGHT_NAMES, Encoder


class PictureTower(Encoder):
    """Maps [pictures, size, size, 3], from 0 to 255, to [pictures, vectors, the decoder's width]."""

    def __init__(self, files: ModelFiles, precision: str) -> None:
        settings, pixels = files.json("config.json"), files.json("preprocessor_config.json")
        config = SIGLIP_DEFAULTS | settings["vision_config"]
        weights = [*files.tensors("model.vision_model."), *files.tensors("model.connector.modality_projection.")]
        super().__init__(renamed(weights, WEIGHT_NAMES), config, precision)
        self.size, self.fold = config["image_size"], settings["scale_factor"]
        self.side = self.size // config["patch_size"] // self.fold
        self.mean, self.deviation = tuple(pixels["image_mean"]), tuple(pixels["image_std"])

    def call(self, pictures: Tensor) -> Tensor:
        patches = self.encode(self.embed_patches((ops.cast(pictures, "float32") / 255 - self.mean) / self.deviation))
        # Each square of fold x fold patches becomes one vector.
        strips = ops.reshape(patches, (-1, self.side, self.fold, self.side, self.fold * patches.shape[-1]))
        squares = ops.reshape(ops.swapaxes(strips, 2, 3), (-1, self.side**2, self.fold**2 * patches.shape[-1]))
        return ops.cast(ops.matmul(ops.cast(squares, self.product_dtype), self.tensors["proj.weight"]), "float32")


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
