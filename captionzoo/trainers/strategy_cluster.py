"""Several devices or machines under TensorFlow: a replica on each device, and a strategy that sums over them."""

import faulthandler
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla.tsl.protobuf.coordination_config_pb2 import CoordinatedJob
from tensorflow.python.eager.context import context

from captionzoo.errors import UserError
from captionzoo.interruption import on_interruption
from captionzoo.runtime.devices import on_gpu
from captionzoo.trainers.cluster import Cluster, first_devices

log = logging.getLogger(__name__)

JOINING_SECONDS = 600
SILENCE_SECONDS = 60  # after which a worker counts as dead


class StrategyCluster(Cluster):
    """Each replica holds ordinary variables, and all apply the same summed gradients, so their weights stay equal.

    With mirrored variables, Keras would clip before the sum, and drift from a single device.
    """

    def __init__(self, strategy: tf.distribute.Strategy, process: int = 0) -> None:
        self._strategy = strategy
        self._devices = strategy.extended.worker_devices
        self._sum = tf.function(self._all_reduce, autograph=False)
        self.is_chief = process == 0
        self.device_count = self.replicas = strategy.num_replicas_in_sync
        self.processes = self.replicas // len(self._devices)
        self.ranks = range(process * len(self._devices), (process + 1) * len(self._devices))

    def device_of(self, rank: int) -> AbstractContextManager[Any]:
        """That replica's device."""
        return tf.device(self._devices[self.ranks.index(rank)])

    def place_batch(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        """It stays on the host, since it is yet to be dealt out."""
        return batch

    def sum(self, each: list[Any]) -> list[Any]:
        """An all-reduce."""
        try:
            return self._sum(each)
        except tf.errors.OpError as error:
            if self.processes == 1:
                raise
            raise UserError(
                "Another worker has stopped or cannot be reached. Start every worker again, to go on from the last "
                "checkpoint."
            ) from error

    def _sum_over_processes(self, values: np.ndarray) -> np.ndarray:
        if self.processes == 1:
            return values
        each = [values, *[np.zeros_like(values)] * (len(self._devices) - 1)]
        return self.sum([tf.constant(array) for array in each])[0].numpy()

    def _all_reduce(self, each: list[Any]) -> list[Any]:
        # XLA has no collectives on a CPU, so this stays between the compiled gradients and the compiled update.
        spread = self._strategy.experimental_distribute_values_from_function(
            lambda replica: each[replica.replica_id_in_sync_group % len(self._devices)]
        )
        return list(self._strategy.experimental_local_results(self._strategy.run(_summed, (spread,))))


def _summed(own: Any) -> Any:
    on_this_device = tf.nest.map_structure(tf.identity, own)
    return tf.distribute.get_replica_context().all_reduce("sum", on_this_device)


def mirrored(count: int) -> StrategyCluster:
    """So many of this machine's GPUs or, without any, logical devices of its CPU."""
    if not on_gpu():
        with suppress(RuntimeError):  # TensorFlow has started already
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    found = tf.config.list_logical_devices("GPU" if on_gpu() else "CPU")
    return StrategyCluster(tf.distribute.MirroredStrategy(first_devices(found, count)))


@contextmanager
def joined(tasks: dict[str, int], process: int) -> Iterator[StrategyCluster]:
    """Waits for the other workers. `tasks` says how many each role has, and `process` which of all this one is."""
    cluster = _meet(tasks, process)
    try:
        yield cluster
    except BaseException:
        with suppress(tf.errors.OpError):  # the others may be waiting for this one
            context().report_error_to_cluster(tf.errors.ABORTED, "A worker has stopped.")
        raise


def _meet(tasks: dict[str, int], process: int) -> StrategyCluster:
    log.info(
        f"TF_CONFIG makes this worker {process + 1} of {sum(tasks.values())}. It listens on every interface, without "
        f"authentication, and gives up unless the others come within {JOINING_SECONDS // 60} minutes."
    )
    # What the strategy would set up by itself, but for the two limits, to which it offers no way.
    context().configure_coordination_service(
        "standalone",
        service_leader=f"/job:{next(iter(tasks))}/replica:0/task:0",
        coordinated_jobs=[CoordinatedJob(name=role, num_tasks=count) for role, count in tasks.items()],
        cluster_register_timeout_in_ms=JOINING_SECONDS * 1000,
        heartbeat_timeout_in_ms=SILENCE_SECONDS * 1000,
    )
    try:
        with _limited_wait():
            return StrategyCluster(tf.distribute.MultiWorkerMirroredStrategy(), process)
    except (tf.errors.OpError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"The workers in TF_CONFIG did not all meet ({cause}). Check their addresses and that the ports are free, "
            "and start each as a new process."
        ) from error


@contextmanager
def _limited_wait() -> Iterator[None]:
    """The chief would wait for ever for a worker that never comes, and not even Ctrl-C reaches Python meanwhile."""
    with Path(os.devnull).open("w") as nowhere, on_interruption(signal.SIG_DFL):
        faulthandler.dump_traceback_later(JOINING_SECONDS * 1.1, file=nowhere, exit=True)  # a timer outside Python
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
