"""A captioner as one TensorFlow graph, from files' bytes to captions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.errors import UsageError
from captionzoo.exports.in_graph import pictures, text
from captionzoo.exports.in_graph.byte_pairs import as_bytes
from captionzoo.exports.saved_model import STRINGS, Serving, with_any_batch_size
from captionzoo.inference.captioner import Captioner
from captionzoo.inference.vlm_captioner import VlmCaptioner
from captionzoo.pretrained.backbones import load_backbone
from captionzoo.pretrained.smolvlm_tower import PictureTower
from captionzoo.pretrained.subwords import SHIFT
from captionzoo.zoo.contracts import Tensor


def serving(run: Run, **search: Any) -> Serving:
    """For a captioner with a vocabulary of its own."""
    _refuse_sampling(search)
    captioner = Captioner.load(run.folder)
    model, preprocessing, options = captioner.model, captioner.preprocessing, captioner.search_options(**search)
    model.updates_cache_in_place = False
    backbone = load_backbone(preprocessing.backbone) if preprocessing.backbone else None

    def model_input(square: Tensor) -> Tensor:
        if backbone is None:
            return pictures.resize(square, model.config.picture_size)
        return tf.cast(backbone(square[None])[0], "float16")

    def search_batch(inputs: Tensor) -> Hypotheses:
        seeds = tf.zeros(tf.shape(inputs)[:1], tf.int32)
        return generate(model, {"pictures": inputs, "fourier": model.config.fourier()}, options, seeds)

    example = model.example_batch()["pictures"][0]
    each = tf.TensorSpec(example.shape, example.dtype)
    return _from_files(
        preprocessing.loaded_size, model_input, each, search_batch, partial(text.decode, preprocessing.vocabulary)
    )


def tuned_serving(run: Run, **search: Any) -> Serving:
    """For a fine-tuned SmolVLM. The graph holds its tower, and its decoder with the adapters added in."""
    _refuse_sampling(search)
    captioner = VlmCaptioner(run)
    if not captioner.learned:
        raise UsageError('Only a fine-tuned SmolVLM is exported. Run `captionzoo train smolvlm`, or export "bundled".')
    checkpoint, options = captioner.checkpoint, captioner.search_options(**search)
    tower = PictureTower(checkpoint.files, "float32")
    model, frozen = checkpoint.merged(captioner.settings, captioner.learned)
    model.updates_cache_in_place = False
    # As variables, because constants would have to fit into the graph's own file.
    variables = {name: tf.Variable(np.asarray(each, "float32"), trainable=False) for name, each in frozen.items()}
    prompt = captioner.prompt_tokens(captioner.questions["short"])[:-1]
    ids = checkpoint.subwords.tokenizer.get_vocab(with_added_tokens=False)
    pieces = [b""] * SHIFT + as_bytes(sorted(ids, key=ids.__getitem__))

    def search_batch(vectors: Tensor) -> Hypotheses:
        seeds = tf.zeros(tf.shape(vectors)[:1], tf.int32)
        inputs = {"prompt": seeds[:, None] + prompt, "prompt_positions": seeds[:, None] + tf.range(len(prompt))}
        weights = {name: each.value() for name, each in variables.items()}
        return generate(model, inputs | weights | {"pictures": vectors}, options, seeds)

    def decode(tokens: Tensor) -> Tensor:
        spelled = tf.strings.reduce_join(tf.gather(pieces, tokens), axis=1)
        whole_characters = tf.strings.unicode_transcode(spelled, "UTF-8", "UTF-8", errors="ignore")
        return tf.strings.strip(tf.strings.regex_replace(whole_characters, r"\s+", " "))

    each = tf.TensorSpec((model.config.picture_vectors, model.config.width), "float16")
    return _from_files(
        checkpoint.picture_size, lambda square: tf.cast(tower(square[None])[0], "float16"), each, search_batch, decode
    )


def _refuse_sampling(search: dict[str, Any]) -> None:
    if "seed" in search or search.get("method", "beam") != "beam":
        raise UsageError("An exported captioner draws nothing at random. Leave out the options for sampling.")


def _from_files(
    size: int,
    model_input: Callable[[Tensor], Tensor],
    each: tf.TensorSpec,
    search_batch: Callable[[Tensor], Hypotheses],
    decode: Callable[[Tensor], Tensor],
) -> Serving:
    def read(numbered: tuple[Tensor, Tensor]) -> Tensor:
        index, data = numbered
        return model_input(pictures.load_square(data, size, tf.strings.format("images[{}]", index)))

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(images: Tensor) -> dict[str, Tensor]:
        # One at a time, so that memory holds a single decoded picture.
        inputs = tf.map_fn(read, (tf.range(tf.size(images)), images), fn_output_signature=each, parallel_iterations=1)
        tokens, scores = with_any_batch_size(search_batch, inputs)
        return {"captions": decode(tokens[:, 0]), "scores": scores[:, 0]}

    return serve
