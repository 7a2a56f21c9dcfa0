"""What this machine has, and what it is fastest at."""

import os
import platform
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

from captionzoo.runtime.backend import Gpu, backend, backend_name

Item = TypeVar("Item")
Result = TypeVar("Result")


def cpu_identity() -> list[object]:
    """Differs between machines for which a program would be compiled differently."""
    from loky import cpu_count

    described: list[str] = []
    with suppress(OSError):  # only Linux has it, and there `processor` says little
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        described = sorted({line for line in lines if line.startswith(("model name", "flags", "Features", "CPU part"))})
    return [described or platform.processor(), cpu_features, cpu_count()]


def has_nvidia_card() -> bool:
    """Whether NVIDIA's driver is here and its cards are not hidden. It says nothing of the CUDA libraries."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None)


@cache
def gpus() -> list[Gpu]:
    """The cards that the backend can use. On a machine without one, no backend is loaded to find that out."""
    return backend().gpus() if has_nvidia_card() else []


def on_gpu() -> bool:
    """Whether Keras models run on a GPU."""
    return bool(gpus())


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
    for gpu in gpus():
        return "mixed_bfloat16" if gpu.generation >= 8 else "mixed_float16" if gpu.generation == 7 else "float32"
    return "mixed_bfloat16" if cpu_features.get("AVX512BF16") and backend_name() == "tensorflow" else "float32"


def has_bfloat16() -> bool:
    """Whether bfloat16 is the fastest precision here."""
    return fastest_precision() == "mixed_bfloat16"
