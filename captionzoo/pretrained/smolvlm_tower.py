"""SmolVLM's picture tower: SigLIP's encoder, and a projection of its patches into the decoder's prompt."""

from keras import ops

from captionzoo.pretrained.frozen import Tensor
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.settings import SIGLIP_DEFAULTS
from captionzoo.pretrained.vision_transformers import WEIGHT_NAMES, Encoder
from captionzoo.pretrained.weights import renamed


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
