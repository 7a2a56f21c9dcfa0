"""Trains with a loss of your own, and stops from a Keras callback.

python own_objective.py photos/ runs/focal
"""

import logging
import sys

import captionzoo

captionzoo.tune_process()  # before Keras is imported

import keras  # noqa: E402
from keras import ops  # noqa: E402

from captionzoo.data_pipeline.vocabulary import PAD  # noqa: E402
from captionzoo.trainers.losses import next_token_loss  # noqa: E402


def focal_loss(model, batch, training):
    """Lin et al., 2017: words that the model gets right already count less. Validation keeps the plain loss."""
    logits = ops.cast(model(batch), "float32")  # [pictures, length, vocabulary]
    sums = next_token_loss(logits, batch, smoothing=0.0, training=training)
    if not training:
        return sums
    surprise = ops.sparse_categorical_crossentropy(batch["targets"], logits, from_logits=True)
    focal = ops.square(1 - ops.exp(-surprise)) * surprise
    return sums._replace(loss=ops.sum(ops.where(batch["targets"] != PAD, focal, 0.0)))


class StopWhenGoodEnough(keras.callbacks.Callback):
    """An epoch ends at each validation."""

    def on_epoch_end(self, epoch, logs):
        if logs["val_accuracy"] > 0.5:
            print(f"Half of the words are right at validation {epoch + 1}.")
            self.model.stop_training = True


if __name__ == "__main__":
    logging.basicConfig(level="INFO", format="%(message)s")
    data, out = sys.argv[1:]
    captionzoo.train(
        "perceiver",
        data,
        out,
        preset="tiny",
        steps=2000,
        settings={"sampled_softmax": False},  # so that the logits are of the whole vocabulary
        objective=focal_loss,
        optimizer=keras.optimizers.AdamW(3e-3, global_clipnorm=1.0),
        callbacks=[StopWhenGoodEnough()],
    )
