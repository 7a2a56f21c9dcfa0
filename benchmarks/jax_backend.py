"""Checks and times the captioners and the search on Keras's JAX backend, which needs no TensorFlow.

    KERAS_BACKEND=jax python -m benchmarks.jax_backend [PRECISION]

Each model learns a batch of random pictures and texts by heart, and the search must then write those texts.
The training loop is a plain one, since ours is TensorFlow's. A time is the median of 20 calls, after compiling.
"""

import json
import statistics
import sys
import timeit
from dataclasses import fields

import jax
import keras
import numpy as np

from captionzoo.data_pipeline.batching.packing import pack_texts
from captionzoo.data_pipeline.vocabulary import UNKNOWN
from captionzoo.decoding.options import SearchOptions
from captionzoo.decoding.search import generate
from captionzoo.trainers.losses import next_token_loss
from captionzoo.zoo.registry import ARCHITECTURES

VOCABULARY, PICTURES, WORDS, STEPS = 4481, 128, 16, 1000


def milliseconds(function, *inputs):
    jax.block_until_ready(function(*inputs))
    times = timeit.repeat(lambda: jax.block_until_ready(function(*inputs)), number=1, repeat=20)
    return round(1000 * statistics.median(times), 2)


def learn(model, batch):
    """Returns a step's time."""
    rate = keras.optimizers.schedules.CosineDecay(0.0, STEPS, warmup_target=1e-3, warmup_steps=STEPS // 5)
    optimizer = keras.optimizers.AdamW(rate, global_clipnorm=1.0)
    optimizer.build(model.trainable_variables)

    def loss(weights, others):
        logits, others = model.stateless_call(weights, others, batch, training=True)
        sums = next_token_loss(logits, batch, smoothing=0, training=True)
        return sums.loss / sums.count, others

    @jax.jit
    def step(weights, moments, others):
        gradients, others = jax.grad(loss, has_aux=True)(weights, others)
        return *optimizer.stateless_apply(moments, gradients, weights), others

    groups = model.trainable_variables, optimizer.variables, model.non_trainable_variables
    state = [[each.value for each in group] for group in groups]
    for _ in range(STEPS):
        state = step(*state)
    for variable, value in zip(model.trainable_variables, state[0], strict=True):
        variable.assign(value)
    return milliseconds(step, *state)


def measure(kind, precision):
    own = {each.name for each in fields(kind.Config)} & kind.presets["small"].keys()
    config = kind.Config(**{name: kind.presets["small"][name] for name in own}, vocabulary_size=VOCABULARY)
    model, rng = kind.create(config, precision), np.random.default_rng(0)
    texts = rng.integers(UNKNOWN + 1, VOCABULARY, (PICTURES, WORDS))
    colours = rng.integers(0, 256, (PICTURES, 4, 4, 3), "uint8")
    pictures = jax.device_put(colours.repeat(config.picture_size // 4, 1).repeat(config.picture_size // 4, 2))
    batch = pack_texts(texts[:, None].tolist(), WORDS + 1, WORDS) | {"pictures": pictures, "fourier": config.fourier()}
    figures = {"step_ms": learn(model, batch)}

    sums = next_token_loss(jax.jit(lambda: model(batch))(), batch, smoothing=0, training=False)
    figures["token_accuracy"] = round(float(sums.correct / sums.count), 3)

    served = kind.create(config)  # as a run is loaded
    served.set_weights(model.get_weights())
    served.words.freeze()

    def searcher(**options):
        def search(pictures):
            inputs, seeds = {"pictures": pictures, "fourier": batch["fourier"]}, np.zeros(len(pictures), "int32")
            return generate(served, inputs, SearchOptions(max_length=WORDS, **options), seeds).tokens

        return jax.jit(search)

    for method in ("beam", "sample"):
        best = np.asarray(searcher(method=method, beams=3)(pictures))[:, 0, :WORDS]
        figures[f"{method}_texts_right"] = f"{(best == texts).all(axis=1).sum()} of {PICTURES}"
    search = searcher(beams=3, min_length=WORDS)
    return figures | {f"beam_{count}_ms": milliseconds(search, pictures[:count]) for count in (1, 32)}


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    print(json.dumps({"device": jax.devices()[0].device_kind, "jax": jax.__version__, "keras": keras.__version__}))
    for name, entry in ARCHITECTURES.items():
        if entry.task == "caption":
            print(json.dumps({"model": name} | measure(entry.load(), *sys.argv[1:] or ["mixed_bfloat16"])), flush=True)
