"""XLA programs, and a cache on disk that spares later processes their compiling.

XLA would run a damaged entry as it is, so it never sees the shared folder. Each process gives it a folder of its own,
with links to the entries whose checksums hold.
"""

import atexit
import hashlib
import itertools
import json
import os
import platform
import shutil
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import optree
import tensorflow as tf
from tensorflow.python.client.pywrap_tf_session import TF_GetXlaConstantFoldingDisabled
from tensorflow.python.framework import ops

from captionzoo.errors import UserError
from captionzoo.runtime.devices import cpu_identity, settle_xla_flags
from captionzoo.storage import cache_folder, cannot_write, locked

MAX_CACHE_BYTES = 200_000_000
MIN_FREE_BYTES = 1_000_000_000  # a program that XLA cannot store is not run either
# CAPTIONZOO_CACHE may hold the user's files too, so nothing is deleted unless it has such a name.
_HEX = "[0-9a-f]"
ENTRIES, LOCKS = f"{_HEX * 16}.{_HEX * 8}.*.pb", f"{_HEX * 32}.lock"


class ProgramCache:
    """A shared entry is named KEY.CHECKSUM.NAME, where the name is XLA's."""

    def __init__(self, shared: Path, key: str) -> None:
        self.shared, self.key, self.own = shared, key, shared / uuid.uuid4().hex
        self._held, self._known = ExitStack(), set[str]()
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._clear_abandoned()
        self._held.enter_context(locked(self.own.with_suffix(".lock")))
        self._held.callback(shutil.rmtree, self.own, ignore_errors=True)
        self.own.mkdir()
        for entry in shared.glob(f"{key}.*.pb"):
            _, checksum, name = entry.name.split(".", 2)
            with suppress(OSError):  # another process has just dropped it
                if _checksum(entry) == checksum:
                    (self.own / name).hardlink_to(entry)
                    self._known.add(name)
                else:
                    entry.unlink()

    def share_new_entries(self) -> None:
        with suppress(OSError):
            for entry in self.own.glob("*.pb"):
                if entry.name not in self._known:
                    self._known.add(entry.name)
                    (self.shared / f"{self.key}.{_checksum(entry)}.{entry.name}").hardlink_to(entry)
            self._trim()

    def close(self) -> None:
        self._held.close()

    def _trim(self) -> None:
        """The oldest go first."""
        entries = sorted(((entry.stat(), entry) for entry in self.shared.glob(ENTRIES)), key=lambda e: -e[0].st_mtime)
        for total, (_, entry) in zip(itertools.accumulate(stat.st_size for stat, _ in entries), entries, strict=True):
            if total > MAX_CACHE_BYTES:
                entry.unlink(missing_ok=True)

    def _clear_abandoned(self) -> None:
        for lock in self.shared.glob(LOCKS):
            with suppress(UserError), locked(lock, busy="in use"):
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


def _checksum(path: Path) -> str:
    return f"{zlib.crc32(path.read_bytes()):08x}"


@cache
def use_compile_cache() -> ProgramCache | None:
    """Turns the cache on for this process, if it comes before TensorFlow first computes."""
    flags = settle_xla_flags()
    if "onednn" in flags or "TF_XLA_FLAGS" in os.environ:  # XLA crashes when it stores a program that calls oneDNN
        return None
    key = hashlib.sha256(json.dumps([tf.version.GIT_VERSION, platform.system(), cpu_identity(), flags]).encode())
    try:
        programs = ProgramCache(cache_folder().absolute() / "compiled", key.hexdigest()[:16])
    except OSError:
        return None
    atexit.register(programs.close)
    if shutil.disk_usage(programs.own).free < MIN_FREE_BYTES:
        return None
    os.environ["TF_XLA_FLAGS"] = (
        f"--tf_xla_persistent_cache_directory={json.dumps(str(programs.own), ensure_ascii=False)} "
        "--tf_xla_persistent_cache_device_types=CPU"
    )
    TF_GetXlaConstantFoldingDisabled()  # has the flags read now, so that no child process need inherit them
    del os.environ["TF_XLA_FLAGS"]
    # XLA's key covers the names of a program's parts, which TensorFlow numbers from a counter that every tensor moves.
    shared_counter = ops.uid
    ops.uid = lambda: next(_tracing.numbers) if _tracing.numbers else shared_counter()
    return programs


class _Tracing(threading.local):
    numbers: itertools.count | None = None


_tracing = _Tracing()
_ranges_taken: dict[int, object] = {}


def compiled(function: Callable[..., Any], xla: bool = True) -> Callable[..., Any]:
    """A `tf.function` of arrays and nests of them, whose programs the cache finds again in any later process."""
    store = use_compile_cache() if xla else None
    traced = tf.function(_named_alike(function) if store else function, autograph=False, jit_compile=xla)
    programs: dict[tuple, tuple[Any, list[tf.Tensor]]] = {}

    def call(*inputs: Any) -> Any:
        # tf.function's own dispatch takes as long as a fifth of a small search.
        leaves, nest = optree.tree_flatten(cast("optree.PyTree[Any]", inputs))
        tensors = [tf.convert_to_tensor(leaf) for leaf in leaves]
        key = (nest, *((tensor._shape_tuple(), tensor.dtype) for tensor in tensors))
        if key in programs:
            program, captured = programs[key]
            return program._call_flat(tensors, captured)
        with _storing_in(store):
            program = traced.get_concrete_function(*optree.tree_unflatten(nest, tensors))
            outputs = program._call_flat(tensors, program.captured_inputs)
        programs[key] = program, program.captured_inputs
        return outputs

    return call


def _named_alike(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has the parts of its graph numbered in the same way, whatever the process has done before."""

    def traced(*inputs: Any) -> Any:
        shapes = [str(leaf.shape) for leaf in tf.nest.flatten(inputs)]
        start, claim = zlib.crc32(repr((getattr(function, "__name__", ""), shapes)).encode()), object()
        free = next(each for each in itertools.count(start) if _ranges_taken.setdefault(each, claim) is claim)
        _tracing.numbers = itertools.count(2**60 + (free << 24))
        return function(*inputs)

    return traced


@contextmanager
def _storing_in(store: ProgramCache | None) -> Iterator[None]:
    outer = _tracing.numbers
    try:
        yield
    except tf.errors.OpError as error:
        if store and str(store.own) in error.message:
            raise cannot_write(store.shared, error.message) from error
        raise
    finally:
        _tracing.numbers = outer
        if store:
            store.share_new_entries()
