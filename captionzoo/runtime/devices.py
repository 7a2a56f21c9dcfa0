"""What this machine has, and what it is fastest at."""

import os
import shutil
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

from captionzoo.runtime.backend import Gpu, backend, backend_name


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


def fastest_precision() -> str:
    """A Keras dtype policy. Half precision is slower than float32 wherever it has to be emulated."""
    for gpu in gpus():
        return "mixed_bfloat16" if gpu.generation >= 8 else "mixed_float16" if gpu.generation == 7 else "float32"
    return "mixed_bfloat16" if cpu_features.get("AVX512BF16") and backend_name() == "tensorflow" else "float32"
