"""A classifier as one TensorFlow graph, from sentences to labels."""

from collections.abc import Callable

import tensorflow as tf

from captionzoo.checkpoints.export import STRINGS, Serving
from captionzoo.checkpoints.in_graph import text
from captionzoo.checkpoints.in_graph.pieces import piece_tokenizer
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.labelled import MAX_CHARACTERS, TIDYING
from captionzoo.data_pipeline.vocabulary import PAD, UNKNOWN, Vocabulary
from captionzoo.emotions.classifier import EmotionClassifier
from captionzoo.emotions.inputs import TextInputs
from captionzoo.zoo.contracts import Tensor


def serving(run: Run) -> Serving:
    classifier = EmotionClassifier.load(run.folder)
    tokenize = _tokenizer(classifier.inputs)
    # As variables, because constants would have to fit into the graph's own file.
    weights = {name: tf.Variable(value, trainable=False) for name, value in classifier.pretrained_weights.items()}

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(texts: Tensor) -> dict[str, Tensor]:
        """`scores` [texts, labels] are in the order of `classes`. An empty text gets an empty label."""
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        texts = tf.strings.substr(texts, 0, MAX_CHARACTERS, unit="UTF8_CHAR")
        for pattern, replacement in TIDYING:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        count = tf.size(texts)
        ids = tokenize(tf.cond(count > 0, lambda: texts, lambda: tf.constant([""])))  # Keras fails on no rows
        batch = {"tokens": ids.to_tensor(PAD), "lengths": tf.cast(ids.row_lengths(), "int32")}
        scores = tf.nn.softmax(classifier.model(batch | {name: each.value() for name, each in weights.items()}))[:count]
        labels = tf.where(texts == "", "", tf.gather(classifier.labels, tf.argmax(scores, axis=1)))
        return {"labels": labels, "scores": scores, "classes": tf.tile([classifier.labels], [count, 1])}

    return serve


def _tokenizer(inputs: TextInputs) -> Callable[[Tensor], tf.RaggedTensor]:
    reader = inputs.reader
    if not isinstance(reader, Vocabulary):
        return piece_tokenizer(reader)

    def words(texts: Tensor) -> tf.RaggedTensor:
        ids = text.encode(reader, texts)[:, : inputs.config.max_tokens]
        missing = tf.cast(ids.row_lengths() == 0, "int64")
        stand_ins = tf.RaggedTensor.from_row_lengths(tf.fill([tf.reduce_sum(missing)], UNKNOWN), missing)
        return tf.concat([ids, stand_ins], axis=1)

    return words
