"""What this machine is fastest at."""

import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

Item = TypeVar("Item")
Result = TypeVar("Result")

_flags_are_settled = False


def tune_xla() -> None:
    """Has XLA hand matrix products to oneDNN, without which bfloat16 is no faster than float32.

    XLA reads its flags once, so this must come before TensorFlow first computes. A user's own flags are left alone.
    """
    if cpu_features.get("AVX512BF16") and not _flags_are_settled:
        flags = "--xla_cpu_use_onednn --xla_cpu_experimental_onednn_custom_call --xla_cpu_prefer_vector_width=512"
        os.environ.setdefault("XLA_FLAGS", flags)


def settle_xla_flags() -> str:
    """XLA's flags, which `tune_xla` leaves alone from here on."""
    global _flags_are_settled
    _flags_are_settled = True
    return os.environ.get("XLA_FLAGS", "")


def cpu_identity() -> list[object]:
    """Differs between machines for which XLA would compile differently."""
    from loky import cpu_count

    described: list[str] = []
    with suppress(OSError):  # only Linux has it, and there `processor` says little
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        described = sorted({line for line in lines if line.startswith(("model name", "flags", "Features", "CPU part"))})
    return [described or platform.processor(), cpu_features, cpu_count()]


def on_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


@cache
def lane_count() -> int:
    """How many programs to run at once. Most kernels are too short to spread well over a CPU's cores."""
    from loky import cpu_count

    return 1 if on_gpu() else cpu_count()


def abreast(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, over the lanes."""
    return list(_lanes().map(function, items) if len(items) > 1 else map(function, items))


@cache
def _lanes() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(lane_count())


def fastest_precision() -> str:
    """A Keras dtype policy. Half precision is slower than float32 wherever it has to be emulated."""
    import tensorflow as tf

    for gpu in tf.config.list_physical_devices("GPU"):
        generation, _ = tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0))
        return "mixed_bfloat16" if generation >= 8 else "mixed_float16" if generation == 7 else "float32"
    return "mixed_bfloat16" if cpu_features.get("AVX512BF16") else "float32"


def has_bfloat16() -> bool:
    return fastest_precision() == "mixed_bfloat16"
