"""The processes and devices that train one run, and what passes between them. By default it is one of each."""

import faulthandler
import json
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla.tsl.protobuf.coordination_config_pb2 import CoordinatedJob
from tensorflow.python.eager.context import context

from captionzoo.errors import UsageError, UserError
from captionzoo.interruption import on_interruption
from captionzoo.runtime.devices import on_gpu

log = logging.getLogger(__name__)

JOINING_SECONDS = 600
SILENCE_SECONDS = 60  # after which a worker counts as dead
MESSAGE_BYTES = 2**20  # always the same, since each new shape is traced anew
MAX_DEVICES = 64
ROLES = ("chief", "worker")  # in the order of their ranks


class Crew:
    """A replica is one device of one process. The chief is the first process, and it alone writes."""

    def __init__(self, strategy: tf.distribute.Strategy | None = None, process: int = 0) -> None:
        self.strategy, self.is_chief = strategy, process == 0
        self.devices: tuple[str | None, ...] = strategy.extended.worker_devices if strategy else (None,)
        self.replicas: int = strategy.num_replicas_in_sync if strategy else 1
        self.ranks = range(process * len(self.devices), (process + 1) * len(self.devices))
        self.processes = self.replicas // len(self.devices)
        self._sum = tf.function(self._all_reduce, autograph=False)

    def sum(self, each: list[Any]) -> list[Any]:
        """Takes tensors from each of this process's replicas, and gives each of them the sums over all replicas."""
        try:
            return self._sum(each)
        except tf.errors.OpError as error:
            if self.processes == 1:
                raise
            raise _lost_worker() from error

    def agree(self, seconds: float, stopping: bool) -> tuple[float, bool]:
        """The chief's clock, and whether any process was asked to stop."""
        seconds, stops = self._sum_over_processes(np.array([seconds * self.is_chief, stopping], "float64"))
        return float(seconds), bool(stops)

    def from_chief(self, content: bytes) -> bytes:
        if self.processes == 1:
            return content
        content = content if self.is_chief else b""
        length = int(self._sum_over_processes(np.array([len(content)], "int64"))[0])
        parts = (content[at : at + MESSAGE_BYTES].ljust(MESSAGE_BYTES, b"\0") for at in range(0, length, MESSAGE_BYTES))
        return b"".join(self._sum_over_processes(np.frombuffer(part, "int64")).tobytes() for part in parts)[:length]

    def require_same(self, identity: str) -> None:
        differs = self.from_chief(identity.encode()) != identity.encode()
        if self._sum_over_processes(np.array([differs], "int64"))[0]:
            raise UserError(
                "The workers differ in their data or settings. Give each the same command and the same data."
            )

    def _sum_over_processes(self, values: np.ndarray) -> np.ndarray:
        if self.processes == 1:
            return values
        each = [values, *[np.zeros_like(values)] * (len(self.devices) - 1)]
        return self.sum([tf.constant(array) for array in each])[0].numpy()

    def _all_reduce(self, each: list[Any]) -> list[Any]:
        # XLA has no collectives on a CPU, so this stays between the compiled gradients and the compiled update.
        assert self.strategy
        spread = self.strategy.experimental_distribute_values_from_function(
            lambda replica: each[replica.replica_id_in_sync_group % len(self.devices)]
        )
        return list(self.strategy.experimental_local_results(self.strategy.run(_summed, (spread,))))


def _summed(own: Any) -> Any:
    on_this_device = tf.nest.map_structure(tf.identity, own)
    return tf.distribute.get_replica_context().all_reduce("sum", on_this_device)


@contextmanager
def assembled(devices: int | None) -> Iterator[Crew]:
    """The cluster that TF_CONFIG describes, or else so many devices of this machine."""
    cluster = _cluster()
    if cluster is None:
        yield Crew(_mirrored(devices) if devices and devices > 1 else None)
        return
    if devices:
        raise UsageError("A worker of a cluster uses each GPU that it sees. Leave out --devices, or unset TF_CONFIG.")
    crew = _joined(*cluster)
    try:
        yield crew
    except BaseException:
        with suppress(tf.errors.OpError):  # the others may be waiting for this one
            context().report_error_to_cluster(tf.errors.ABORTED, "A worker has stopped.")
        raise


def _mirrored(count: int) -> tf.distribute.Strategy:
    if count > MAX_DEVICES:
        raise UsageError(f"--devices is at most {MAX_DEVICES}.")
    if on_gpu():
        found = tf.config.list_logical_devices("GPU")
    else:
        with suppress(RuntimeError):  # TensorFlow has started already
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
        found = tf.config.list_logical_devices("CPU")
    if len(found) < count:
        raise UsageError(f"--devices asks for {count}, and TensorFlow has {len(found)} in this process.")
    return tf.distribute.MirroredStrategy(found[:count])


def _cluster() -> tuple[dict[str, int], int] | None:
    """How many tasks each role has, and which of all the processes this one is."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = config.get("cluster", {})
        if sum(map(len, jobs.values())) < 2:
            return None
        tasks = [(role, index) for role in ROLES for index in range(len(jobs.get(role, [])))]
        process = tasks.index((config["task"]["type"], int(config["task"]["index"])))
        if jobs.keys() - ROLES or len(jobs.get("chief", [])) > 1 or {type(job) for job in jobs.values()} != {list}:
            raise ValueError
    except (ValueError, TypeError, KeyError, AttributeError):
        example = {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}
        raise UsageError(
            f"TF_CONFIG must list workers, and at most one chief, and name this task among them: {json.dumps(example)}"
        ) from None
    return {role: len(jobs[role]) for role in ROLES if jobs.get(role)}, process


def _joined(tasks: dict[str, int], process: int) -> Crew:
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
            return Crew(tf.distribute.MultiWorkerMirroredStrategy(), process)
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


def _lost_worker() -> UserError:
    return UserError(
        "Another worker has stopped or cannot be reached. Start every worker again, to go on from the last checkpoint."
    )
