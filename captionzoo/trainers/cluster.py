"""The processes and devices that train one run, and what passes between them. By default it is one of each."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from captionzoo.errors import UsageError, UserError
from captionzoo.runtime.backend import backend, backend_name, require_tensorflow

MESSAGE_BYTES = 2**20  # always the same, since each new shape is traced anew
MAX_DEVICES = 64
ROLES = ("chief", "worker")  # in the order of their ranks


class Cluster:
    """One process with one device. Its subclasses have more.

    A replica is one copy of the model. The chief is the first process, and it alone writes.
    """

    is_chief = True
    processes = 1
    device_count = 1  # in all processes
    replicas = 1
    ranks = range(1)  # of this process's replicas

    def device_of(self, rank: int) -> AbstractContextManager[Any]:
        """Inside this block, variables are made and programs run on that replica's device."""
        return nullcontext()

    def place_batch(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        """Starts a batch on its way to the devices."""
        return {name: backend().to_device(array) for name, array in batch.items()}

    def place_whole(self, array: Any) -> Any:
        """Puts all of an array where a replica computes."""
        return backend().to_device(array)

    def sum(self, each: list[Any]) -> list[Any]:
        """Takes tensors from each of this process's replicas, and gives each of them the sums over all replicas."""
        return each

    def agree(self, seconds: float, *flags: bool) -> tuple[float, list[bool]]:
        """The chief's clock, and for each flag whether any process has raised it."""
        seconds, *counts = self._sum_over_processes(np.array([seconds * self.is_chief, *flags], "float64"))
        return float(seconds), [bool(count) for count in counts]

    def from_chief(self, content: bytes) -> bytes:
        """What the chief passed, in every process."""
        if self.processes == 1:
            return content
        content = content if self.is_chief else b""
        length = int(self._sum_over_processes(np.array([len(content)], "int64"))[0])
        parts = (content[at : at + MESSAGE_BYTES].ljust(MESSAGE_BYTES, b"\0") for at in range(0, length, MESSAGE_BYTES))
        return b"".join(self._sum_over_processes(np.frombuffer(part, "int64")).tobytes() for part in parts)[:length]

    def require_same(self, identity: str) -> None:
        """Refuses, in every process, unless all have the same job."""
        differs = self.from_chief(identity.encode()) != identity.encode()
        if self._sum_over_processes(np.array([differs], "int64"))[0]:
            raise UserError(
                "The workers differ in their data or settings. Give each the same command and the same data."
            )

    def _sum_over_processes(self, values: np.ndarray) -> np.ndarray:
        return values


@contextmanager
def open_cluster(devices: int | None) -> Iterator[Cluster]:
    """The cluster that TF_CONFIG describes, or else so many devices of this machine."""
    if described := _described_cluster():
        require_tensorflow("The cluster in TF_CONFIG")
        if devices:
            raise UsageError(
                "A worker of a cluster uses each GPU that it sees. Leave out --devices, or unset TF_CONFIG."
            )
        from captionzoo.trainers.strategy_cluster import joined

        with joined(*described) as cluster:
            yield cluster
    elif not devices or devices == 1:
        yield Cluster()
    elif devices > MAX_DEVICES:
        raise UsageError(f"--devices is at most {MAX_DEVICES}.")
    elif backend_name() == "jax":
        from captionzoo.trainers.sharded_cluster import ShardedCluster

        yield ShardedCluster(devices)
    else:
        from captionzoo.trainers.strategy_cluster import mirrored

        yield mirrored(devices)


def first_devices(found: list[Any], count: int) -> list[Any]:
    """So many of the backend's devices."""
    if len(found) < count:
        raise UsageError(f"--devices asks for {count}, and this process has {len(found)}.")
    return found[:count]


def _described_cluster() -> tuple[dict[str, int], int] | None:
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
