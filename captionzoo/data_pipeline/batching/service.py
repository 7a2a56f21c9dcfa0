"""Batches made on other machines, through the tf.data service.

The dispatcher deals out batch indices. A worker makes each batch with the same Python function as a trainer would,
and the trainer puts them back in order, so a run is the same with and without the service.
"""

import logging
import queue
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.script_ops import _py_funcs

from captionzoo.data_pipeline.batching.loader import LOOK_AHEAD, Batches
from captionzoo.data_pipeline.batching.shares import Batch, Share
from captionzoo.errors import UsageError, UserError

log = logging.getLogger(__name__)
service = tf.data.experimental.service

MAX_EARLY_BATCHES = 64  # when so many have overtaken a batch, its worker has died or stalled
SILENCE_SECONDS = 120
ENDLESS = 2**53


def check_address(address: str) -> tuple[str, int]:
    """Its host and port."""
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 2**16:
        raise UsageError(f'"{address}" is not an address. Give HOST:PORT, such as input-1:5050.')
    return found[1], int(found[2])


@contextmanager
def serving(batches: Batches, identity: str, address: str, dispatcher: str) -> Iterator[None]:
    """Runs a worker at `address`. If that is the dispatcher's, it runs the dispatcher, and a worker on a free port."""

    def make(index: Any) -> list[Any]:
        return tf.nest.flatten(batches.batch(int(index)))

    # TensorFlow numbers its Python callbacks within a process. Only a name can mean the same in a trainer's graph.
    _weakly_registered = _py_funcs._funcs.setdefault(identity, make)
    host, port = check_address(address)
    servers = []
    try:
        try:
            if address == dispatcher:
                servers.append(service.DispatchServer(service.DispatcherConfig(port=port)))
            config = service.WorkerConfig(dispatcher, f"{host}:%port%", port=0 if servers else port)
            servers.append(service.WorkerServer(config))
        except tf.errors.OpError as error:
            raise UserError(f"Cannot serve input at {address} ({error.message}). Is the port free?") from error
        yield
    finally:
        for server in reversed(servers):
            server.stop()


class ServiceFeed:
    """Endless batches of the share, in order, from `start` on."""

    def __init__(self, share: Share, start: int, identity: str, dispatcher: str) -> None:
        self.made_here = 0  # batches that the service lost
        self._share = share
        self._next = start
        self._dispatcher = dispatcher
        self._early: dict[int, Batch] = {}
        self._arrived: queue.Queue = queue.Queue(LOOK_AHEAD)
        self._closed = threading.Event()
        # A thread of its own, because the service waits for ever for a dispatcher or a worker to come back.
        threading.Thread(target=self._receive, args=(self._dataset(identity),), daemon=True).start()

    def __next__(self) -> Batch:
        while self._next not in self._early:
            if len(self._early) >= MAX_EARLY_BATCHES:
                self._early[self._next] = self._share.batch(self._next)
                self.made_here += 1
            elif (arrival := self._wait())[0] >= self._next:
                self._early[int(arrival[0])] = arrival[1]
        self._next += 1
        return self._early.pop(self._next - 1)

    def close(self) -> None:
        """Lets the receiving thread end."""
        self._closed.set()
        while not self._arrived.empty():
            self._arrived.get()

    def _dataset(self, identity: str) -> tf.data.Dataset:
        example = self._share.batch(self._next)
        types = [tf.as_dtype(array.dtype) for array in tf.nest.flatten(example)]

        def make(index: tf.Tensor) -> tuple[tf.Tensor, Batch]:
            arrays = tf.raw_ops.PyFuncStateless(input=[self._share.place(index)], token=identity, Tout=types)
            return index, tf.nest.pack_sequence_as(example, arrays)

        return tf.data.Dataset.range(self._next, ENDLESS).map(make, num_parallel_calls=2)

    def _receive(self, dataset: tf.data.Dataset) -> None:
        try:
            each_once = service.distribute(service.ShardingPolicy.DYNAMIC, self._dispatcher, compression=None)
            for arrival in dataset.apply(each_once):
                self._arrived.put(arrival)
                if self._closed.is_set():
                    return
        except tf.errors.OpError as error:
            self._arrived.put(error)

    def _wait(self) -> tuple[Any, Batch]:
        try:
            arrival = self._arrived.get(timeout=SILENCE_SECONDS)
        except queue.Empty:
            raise self._failed(f"has sent nothing for {SILENCE_SECONDS} seconds") from None
        if isinstance(arrival, tf.errors.OpError):
            other_job = "Could not find callback" in arrival.message
            cause = arrival.message.partition("\n")[0]
            raise self._failed("has other data or settings" if other_job else f"failed ({cause})") from arrival
        return arrival

    def _failed(self, how: str) -> UserError:
        return UserError(
            f"The input service at {self._dispatcher} {how}. Start it with this same command and --serve-input, "
            "or leave out --input-service."
        )
