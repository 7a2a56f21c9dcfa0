"""A meme captioner as one TensorFlow graph, from sentences to their likeliest captions."""

from typing import Any

import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import PAD, UNKNOWN
from captionzoo.decoding.search import Hypotheses, generate
from captionzoo.errors import UsageError
from captionzoo.exports.in_graph.text import look_up
from captionzoo.exports.saved_model import STRINGS, Serving, with_any_batch_size
from captionzoo.memes import words
from captionzoo.memes.captioner import MemeCaptioner
from captionzoo.memes.forms import EMOTIONS
from captionzoo.memes.lexicon import Lexicon
from captionzoo.zoo.contracts import Batch, Tensor


def serving(run: Run, **search: Any) -> Serving:
    if "seed" in search or search.get("method", "beam") != "beam":
        raise UsageError("An exported meme captioner only searches by beam. Leave out the options for sampling.")
    captioner = MemeCaptioner.load(run.folder)
    model, lexicon, options = captioner.model, captioner.lexicon, captioner.search_options(**search)

    def search_batch(inputs: Batch) -> Hypotheses:
        return generate(model, inputs, options, tf.zeros_like(inputs["form"]))

    @tf.function(input_signature=[STRINGS] * 3, autograph=False)
    def serve(texts: Tensor, emotions: Tensor, forms: Tensor) -> dict[str, Tensor]:
        """An empty emotion is unknown, and an empty form is left to the model."""
        texts = _rewrite(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), words.SPLITTING)
        sentences = tf.strings.split(texts).to_tensor("", shape=[None, model.config.max_words])
        inputs = _inputs(lexicon, sentences) | {
            "emotion": _choice("emotions", emotions, texts, {name: EMOTIONS.index(name) + 1 for name in EMOTIONS}),
            "form": _choice("forms", forms, texts, lexicon.forms),
        }
        tokens, scores = with_any_batch_size(search_batch, inputs)
        captions = tf.where(sentences[:, 0] == "", "", _spell(lexicon, tokens[:, 0], sentences))
        return {"captions": captions, "scores": scores[:, 0]}

    return serve


def _rewrite(texts: Tensor, rules: words.Rules) -> Tensor:
    for pattern, replacement in rules:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def _inputs(lexicon: Lexicon, sentences: Tensor) -> Batch:
    flat = tf.strings.lower(tf.reshape(sentences, [-1]), "utf-8")
    ids = tf.maximum(look_up(flat, lexicon.known, list(range(len(lexicon.known))), UNKNOWN), UNKNOWN)
    traits = tf.stack([tf.strings.regex_full_match(sentences, pattern) for pattern in words.TRAITS], axis=-1)
    ids = tf.reshape(ids, [-1, sentences.shape[1]])
    return {"words": tf.where(sentences == "", PAD, ids), "traits": tf.cast(traits, tf.float32)}


def _choice(name: str, chosen: Tensor, texts: Tensor, known: dict[str, int]) -> Tensor:
    ids = look_up(chosen, ["", *known], [0, *known.values()], -1)
    valid = tf.reduce_all(ids >= 0) & (tf.size(chosen) == tf.size(texts))
    with tf.control_dependencies([tf.Assert(valid, [f'{name} needs, for each text, "" or one of {", ".join(known)}'])]):
        return tf.identity(ids)


def _spell(lexicon: Lexicon, tokens: Tensor, sentences: Tensor) -> Tensor:
    size, first = len(lexicon.tokens), sentences[:, :1]
    first = tf.where(tf.strings.regex_full_match(first, words.PLAIN_OPENER), tf.strings.lower(first), first)
    copies = tf.gather(tf.concat([first, sentences[:, 1:]], axis=1), tf.maximum(tokens - size, 0), batch_dims=1)
    pieces = tf.where(tokens >= size, copies, tf.gather(["", *lexicon.tokens[1:]], tf.minimum(tokens, size - 1)))
    return _rewrite(tf.strings.reduce_join(pieces, axis=1, separator=" "), words.JOINING)
