"""One learner on each device of a process, all taking the same steps."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from captionzoo.data_pipeline.batching.shares import Share
from captionzoo.trainers.crew import Crew
from captionzoo.trainers.learner import Learner
from captionzoo.trainers.losses import Sums
from captionzoo.zoo.contracts import Batch

SEED_STRIDE = 1_000_003


class Replicas:
    """Each holds ordinary variables, and all apply the same summed gradients, so their weights stay equal.

    With mirrored variables, Keras would clip and check for overflow before the sum, and drift from a single device.
    """

    def __init__(self, learners: list[Learner], crew: Crew, share: Share) -> None:
        self.learners, self.crew, self.share = learners, crew, share
        self._threads = ThreadPoolExecutor(len(learners))
        for learner, rank in zip(learners, crew.ranks, strict=True):
            if len(learners) > 1:
                learner.abreast = 1
            # Other dropout masks for each replica. Rank 0 keeps the stored seeds, from which all of them follow.
            for variable in learner.model.non_trainable_variables:
                if rank and variable.name == "seed_generator_state":
                    variable.assign_add([rank * SEED_STRIDE, 0])

    def step(self, batches: list[Batch], learning_rate: float) -> Sums:
        if self.crew.replicas == 1:
            return self.learners[0].step(batches, learning_rate)

        def gradients(learner: Learner, device: str | None, own: list[Batch]) -> Any:
            with tf.device(device):
                return learner.summed_gradients(own)

        def update(learner: Learner, device: str | None, summed: Any) -> Sums:
            with tf.device(device):
                return learner.apply([summed], learning_rate)

        each = list(self._threads.map(gradients, self.learners, self.crew.devices, self.share.dealt(batches)))
        sums, *_ = self._threads.map(update, self.learners, self.crew.devices, self.crew.sum(each))
        return sums
