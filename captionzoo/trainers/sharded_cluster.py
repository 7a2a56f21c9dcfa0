"""Several devices under JAX: one replica, whose batches are sharded by row. XLA does the rest."""

import logging
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from captionzoo.trainers.cluster import Cluster, first_devices

log = logging.getLogger(__name__)


class ShardedCluster(Cluster):
    """So many of this machine's GPUs or, without any, virtual devices of its CPU."""

    def __init__(self, count: int) -> None:
        with suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", count)
        mesh = Mesh(np.array(first_devices(jax.local_devices(), count)), ("rows",))
        self.device_count = count
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        self._whole = NamedSharding(mesh, PartitionSpec())

    def place_batch(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        """An array whose rows do not go evenly among the devices is given whole to each."""
        uneven = {name for name, array in batch.items() if not array.ndim or len(array) % self.device_count}
        if len(uneven) > len(batch) / 2:
            _warn_once(self.device_count)
        return jax.device_put(batch, {name: self._whole if name in uneven else self._by_row for name in batch})

    def place_whole(self, array: Any) -> Any:
        """A copy on each device."""
        return jax.device_put(array, self._whole)


@cache
def _warn_once(devices: int) -> None:
    log.warning("The batch size is not a multiple of %d, so each device does all the work.", devices)
