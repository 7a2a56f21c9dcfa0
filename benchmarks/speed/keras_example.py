"""A captioner with the design, sizes and training of keras.io's image-captioning example (Nain, 2021).

Its frozen CNN is ours, in place of EfficientNetB0, and runs at our precision. Its warm-up is the example's fifteenth
of training, counted in time.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from benchmarks.speed.corpus import Photo
from benchmarks.speed.time_to_quality import BACKBONE, MAX_WORDS, Curve
from captionzoo.pretrained.backbones import load_backbone, resolve_backbone
from captionzoo.runtime.devices import fastest_precision

SIDE, GRID, CAPTIONS = 224, 7, 5
VOCABULARY, LENGTH, WIDTH, BATCH_SIZE = 10_000, MAX_WORDS + 1, 512, 64
LEARNING_RATE, WARM_UP = 1e-4, 1 / 15
CHECKPOINTS = 4
START, END = "<start>", "<end>"


def build_networks(feature_width: int) -> tuple[keras.Model, keras.Model]:
    """The encoder, and the decoder up to its vectors."""
    features = keras.Input((GRID**2, feature_width))
    cells = layers.Dense(WIDTH, "relu")(layers.LayerNormalization()(features))
    encoded = layers.LayerNormalization()(cells + layers.MultiHeadAttention(1, WIDTH)(cells, cells))

    memory, tokens, places = keras.Input(encoded.shape[1:]), keras.Input((None,), dtype="int64"), keras.Input((None,))
    hidden = layers.Embedding(VOCABULARY, WIDTH)(tokens) * WIDTH**0.5 + layers.Embedding(LENGTH, WIDTH)(places)
    attention = layers.MultiHeadAttention(2, WIDTH, dropout=0.1)(hidden, hidden, use_causal_mask=True)
    hidden = layers.LayerNormalization()(hidden + attention)
    hidden = layers.LayerNormalization()(hidden + layers.MultiHeadAttention(2, WIDTH, dropout=0.1)(hidden, memory))
    change = layers.Dense(WIDTH)(layers.Dropout(0.3)(layers.Dense(WIDTH, "relu")(hidden)))
    hidden = layers.Dropout(0.5)(layers.LayerNormalization()(hidden + change))
    return keras.Model(features, encoded), keras.Model([memory, tokens, places], hidden)


class Example(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        spec = resolve_backbone(BACKBONE, GRID)
        self.cnn = load_backbone(spec, fastest_precision())
        self.vary = [layers.RandomFlip("horizontal"), layers.RandomRotation(0.2), layers.RandomContrast(0.3)]
        self.encoder, self.decoder = build_networks(spec.width)
        self.head = layers.Dense(VOCABULARY)
        self.head.build((WIDTH,))
        self.built = True

    def decode(self, memory: Any, tokens: Any, training: bool = False) -> Any:
        inputs = [memory, tokens, ops.arange(tokens.shape[1])[None]]
        return self.decoder([*map(ops.convert_to_tensor, inputs)], training=training)

    def train_step(self, batch: tuple[Any, Any]) -> dict[str, Any]:
        pictures, captions = batch
        for change in self.vary:
            pictures = change(pictures, training=True)
        features = self.cnn(pictures)[:, 1:]
        for tokens in tf.unstack(tf.ensure_shape(captions, (None, CAPTIONS, LENGTH)), axis=1):
            with tf.GradientTape() as tape:
                logits = self.head(self.decode(self.encoder(features, training=True), tokens[:, :-1], training=True))
                losses = ops.sparse_categorical_crossentropy(tokens[:, 1:], logits, from_logits=True)
                loss = ops.mean(losses[tokens[:, 1:] != 0])
            self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}

    def greedy(self, features: Any, words: list[str]) -> list[str]:
        start, end = words.index(START), words.index(END)
        memory, tokens = self.encoder(features).numpy(), np.zeros((len(features), LENGTH), "int64")
        tokens[:, 0], going = start, np.arange(len(features))
        for place in range(1, LENGTH):
            logits = self.head(self.decode(memory[going], tokens[going, :place])[:, -1]).numpy()[:, : len(words)]
            logits[:, [0, 1, start]] = -np.inf  # as in our search: no padding, unknown word or start
            tokens[going, place] = logits.argmax(-1)
            if not len(going := going[tokens[going, place] != end]):
                break
        return [" ".join(words[token] for token in row[1:] if token not in (0, end)) for row in tokens]


class Clock(keras.callbacks.Callback):
    """Warms up, keeps weights at even times, and stops at the budget."""

    def __init__(self, elapsed: Callable[[], float], budget: float) -> None:
        super().__init__()
        self.elapsed, self.budget, self.warming_from = elapsed, budget, elapsed()
        self.checkpoints: list[tuple[float, list[np.ndarray]]] = []

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        warmed = (self.elapsed() - self.warming_from) / (WARM_UP * self.budget)
        self.model.optimizer.learning_rate = LEARNING_RATE * min(warmed, 1)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_training = (seconds := self.elapsed()) >= self.budget
        if seconds >= self.budget * (len(self.checkpoints) + 1) / CHECKPOINTS:
            self.checkpoints.append((seconds, [weight.numpy() for weight in self.model.trainable_weights]))


def load(path: Any) -> Any:
    return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), (SIDE, SIDE))


def curve(training: list[Photo], held_out: list[Path], budget: float, began: float) -> Curve:
    keras.utils.set_random_seed(0)
    whole = [photo for photo in training if len(photo.captions) == CAPTIONS]
    captions = [[f"{START} {caption} {END}" for caption in photo.captions] for photo in whole]
    vectorize = layers.TextVectorization(
        VOCABULARY,
        standardize=lambda text: tf.strings.regex_replace(tf.strings.lower(text), r"[^\w\s<>]", ""),
        output_sequence_length=LENGTH,
    )
    vectorize.adapt(np.ravel(captions))
    batches = (
        tf.data.Dataset.from_tensor_slices(([str(photo.path) for photo in whole], captions))
        .shuffle(len(whole))
        .map(lambda path, texts: (load(path), vectorize(texts)), tf.data.AUTOTUNE)
        .batch(BATCH_SIZE)
        .prefetch(tf.data.AUTOTUNE)
    )
    model, clock = Example(), Clock(lambda: time.time() - began, budget)
    model.compile(keras.optimizers.Adam(LEARNING_RATE))
    model.fit(batches, epochs=1000, callbacks=[clock], shuffle=False, verbose=0)

    pictures = tf.data.Dataset.from_tensor_slices(list(map(str, held_out))).map(load).batch(BATCH_SIZE)
    features, words, found = [model.cnn(each)[:, 1:] for each in pictures], vectorize.get_vocabulary(), {}
    for seconds, weights in clock.checkpoints:
        for variable, value in zip(model.trainable_weights, weights, strict=True):
            variable.assign(value)
        found[seconds] = [caption for batch in features for caption in model.greedy(batch, words)]
    return found
