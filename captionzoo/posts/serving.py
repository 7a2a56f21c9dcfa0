"""A fine-tuned writer as one TensorFlow graph, from briefs as text to their likeliest drafts."""

from typing import Any

import numpy as np
import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.errors import UsageError
from captionzoo.exports.in_graph.subwords import subword_tokenizer
from captionzoo.exports.saved_model import STRINGS, Serving, with_any_batch_size
from captionzoo.inference.language_model import PROMPT_LENGTHS, open_run
from captionzoo.zoo.contracts import Tensor

SEARCH: dict[str, Any] = {"max_length": 160, "no_repeat": 8}
MAX_CHARACTERS = 10_000
MAX_TOKENS = PROMPT_LENGTHS[-1]


def serving(run: Run, **search: Any) -> Serving:
    """The graph and its weights. `search` overrides the options of SEARCH."""
    if "seed" in search or search.get("method", "beam") != "beam":
        raise UsageError("An exported writer draws nothing at random. Leave out the options for sampling.")
    options = SearchOptions(**SEARCH | search)
    checkpoint, settings, learned = open_run(run)
    tokenizer = subword_tokenizer(checkpoint.subwords)
    model, frozen = checkpoint.merged(settings, learned)
    model.updates_cache_in_place = False
    # As variables, because constants would have to fit into the graph's own file.
    variables = {name: tf.Variable(np.asarray(each, "float32"), trainable=False) for name, each in frozen.items()}

    def padded_prompt(numbered: tuple[Tensor, Tensor]) -> Tensor:
        index, brief = numbered
        brief = tf.strings.unicode_transcode(brief, "UTF-8", "UTF-8")
        brief = _within(MAX_CHARACTERS, "characters", tf.strings.length(brief, "UTF8_CHAR"), brief, index)
        tokens = tokenizer.prompt(brief)
        tokens = _within(MAX_TOKENS, "tokens", tf.size(tokens), tokens, index)
        return tf.pad(tokens, [[0, MAX_TOKENS - tf.size(tokens)]], constant_values=PAD)

    def search_batch(prompts: Tensor) -> Hypotheses:
        prompts = prompts[:, : tf.maximum(tf.reduce_max(tf.math.count_nonzero(prompts, 1, dtype=tf.int32)), 1)]
        positions = tf.where(prompts == PAD, 0, tf.range(tf.shape(prompts)[1]))
        inputs = {"prompt": prompts, "prompt_positions": positions}
        weights = {name: each.value() for name, each in variables.items()}
        return generate(model, inputs | weights, options, seeds=tf.zeros_like(prompts[:, 0]))

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(briefs: Tensor) -> dict[str, Tensor]:
        """A draft that has not `ended` was cut off at `max_length`."""
        numbered = (tf.range(tf.size(briefs)), briefs)
        each = tf.TensorSpec([MAX_TOKENS], tf.int32)
        tokens, scores = with_any_batch_size(search_batch, tf.map_fn(padded_prompt, numbered, fn_output_signature=each))
        drafts = tf.map_fn(tokenizer.decode, tokens[:, 0], fn_output_signature=tf.TensorSpec([], tf.string))
        ended = tf.math.count_nonzero(tokens[:, 0], 1) < options.max_length
        return {"drafts": drafts, "scores": scores[:, 0], "ended": ended}

    return serve


def _within(limit: int, unit: str, size: Tensor, checked: Tensor, index: Tensor) -> Tensor:
    message = tf.strings.format(f"briefs[{{}}] has {{}} {unit}, and the limit is {limit}. Shorten it.", (index, size))
    with tf.control_dependencies([tf.Assert(size <= limit, [message])]):
        return tf.identity(checked)
