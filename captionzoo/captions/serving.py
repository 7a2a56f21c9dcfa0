"""A captioner as one TensorFlow graph, from files' bytes to captions."""

from typing import Any

import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.errors import UsageError
from captionzoo.exports.in_graph import pictures, text
from captionzoo.exports.saved_model import STRINGS, Serving, with_any_batch_size
from captionzoo.inference.captioner import Captioner
from captionzoo.pretrained.backbones import load_backbone
from captionzoo.zoo.contracts import Tensor


def serving(run: Run, **search: Any) -> Serving:
    if "seed" in search or search.get("method", "beam") != "beam":
        raise UsageError("An exported captioner draws nothing at random. Leave out the options for sampling.")
    captioner = Captioner.load(run.folder)
    model, preprocessing, options = captioner.model, captioner.preprocessing, captioner.search_options(**search)
    model.updates_cache_in_place = False
    backbone = load_backbone(preprocessing.backbone) if preprocessing.backbone else None
    example = model.example_batch()["pictures"][0]

    def model_input(numbered: tuple[Tensor, Tensor]) -> Tensor:
        index, data = numbered
        square = pictures.load_square(data, preprocessing.loaded_size, tf.strings.format("images[{}]", index))
        if backbone is None:
            return pictures.resize(square, model.config.picture_size)
        return tf.cast(backbone(square[None])[0], example.dtype)

    def search_batch(inputs: Tensor) -> Hypotheses:
        seeds = tf.zeros(tf.shape(inputs)[:1], tf.int32)
        return generate(model, {"pictures": inputs, "fourier": model.config.fourier()}, options, seeds)

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(images: Tensor) -> dict[str, Tensor]:
        # One at a time, so that memory holds a single decoded picture.
        numbered, each = (tf.range(tf.size(images)), images), tf.TensorSpec(example.shape, example.dtype)
        inputs = tf.map_fn(model_input, numbered, fn_output_signature=each, parallel_iterations=1)
        tokens, scores = with_any_batch_size(search_batch, inputs)
        return {"captions": text.decode(preprocessing.vocabulary, tokens[:, 0]), "scores": scores[:, 0]}

    return serve
