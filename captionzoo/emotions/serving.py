"""A classifier as one TensorFlow graph, from sentences to labels."""

from collections.abc import Callable

import tensorflow as tf

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import MAX_CHARACTERS, TIDYING
from captionzoo.data_pipeline.vocabulary import PAD, UNKNOWN, Vocabulary
from captionzoo.exports.in_graph import text
from captionzoo.exports.in_graph.pieces import piece_tokenizer
from captionzoo.exports.saved_model import STRINGS, Serving
from captionzoo.inference.classifier import EmotionClassifier
from captionzoo.zoo.contracts import Batch, Tensor

BATCH_TOKENS = 2048


def serving(run: Run) -> Serving:
    classifier = EmotionClassifier.load(run.folder)
    network = classifier.network()
    tokenize = _tokenizer(classifier)
    # As variables, because constants would have to fit into the graph's own file.
    weights = {name: tf.Variable(value, trainable=False) for name, value in network.weights.items()}

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(texts: Tensor) -> dict[str, Tensor]:
        """`scores` [texts, labels] are in the order of `classes`. An empty text gets an empty label."""
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        texts = tf.strings.substr(texts, 0, MAX_CHARACTERS, unit="UTF8_CHAR")
        for pattern, replacement in TIDYING:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        count = tf.size(texts)
        ids = tokenize(tf.cond(count > 0, lambda: texts, lambda: tf.constant([""])))  # Keras fails on no rows
        pretrained = {name: each.value() for name, each in weights.items()}
        scores = _by_length(lambda batch: network.function(batch | pretrained)["outputs"], ids, len(classifier.labels))
        scores = scores[:count]
        labels = tf.where(texts == "", "", tf.gather(classifier.labels, tf.argmax(scores, axis=1)))
        return {"labels": labels, "scores": scores, "classes": tf.tile([classifier.labels], [count, 1])}

    return serve


def _by_length(model: Callable[[Batch], Tensor], ids: tf.RaggedTensor, classes: int) -> Tensor:
    """Texts of like length go through the model together, so that little of its work is padding."""
    order = tf.argsort(ids.row_lengths(), direction="DESCENDING", stable=True)
    ids = tf.gather(ids, order)
    tokens, lengths = ids.to_tensor(PAD), tf.cast(ids.row_lengths(), "int32")

    def next_batch(start: Tensor, scores: tf.TensorArray) -> tuple[Tensor, tf.TensorArray]:
        longest = lengths[start]
        fitting = lengths[start : start + tf.maximum(BATCH_TOKENS // longest, 1)]
        end = start + tf.reduce_sum(tf.cast(3 * fitting >= 2 * longest, "int32"))
        batch = {"tokens": tokens[start:end, :longest], "lengths": lengths[start:end]}
        return end, scores.write(scores.size(), model(batch))

    none_yet = tf.TensorArray("float32", 0, dynamic_size=True, infer_shape=False, element_shape=(None, classes))
    _, scores = tf.while_loop(lambda start, _: start < tf.size(order), next_batch, (0, none_yet), parallel_iterations=2)
    return tf.gather(scores.concat(), tf.math.invert_permutation(order))


def _tokenizer(classifier: EmotionClassifier) -> Callable[[Tensor], tf.RaggedTensor]:
    reader = classifier.reader
    if not isinstance(reader, Vocabulary):
        return piece_tokenizer(reader)

    def words(texts: Tensor) -> tf.RaggedTensor:
        ids = text.encode(reader, texts)[:, : classifier.max_tokens]
        missing = tf.cast(ids.row_lengths() == 0, "int64")
        stand_ins = tf.RaggedTensor.from_row_lengths(tf.fill([tf.reduce_sum(missing)], UNKNOWN), missing)
        return tf.concat([ids, stand_ins], axis=1)

    return words
