"""Settings for a whole process. The command line takes them, and a host program only if it asks."""

import os

from captionzoo.runtime.backend import backend_name

ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # or TensorFlow takes all of a card's memory at once
    # XLA asks for its scratch memory at every call. From malloc that is fresh pages, and a quarter of a step.
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(2**22),  # that allocator's own limit is 64 GB
}
# They have XLA hand matrix products to oneDNN, without which bfloat16 is no faster than float32.
ONEDNN_FLAGS = "--xla_cpu_use_onednn --xla_cpu_experimental_onednn_custom_call --xla_cpu_prefer_vector_width=512"


def tune_process(training: bool = True) -> None:
    """Sets the environment variables that make TensorFlow fast and quiet, but none that is set already.

    TensorFlow reads them once, so call this before it is imported.
    """
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if training and backend_name() == "tensorflow":
        from captionzoo.runtime.devices import cpu_features

        if cpu_features.get("AVX512BF16"):
            os.environ.setdefault("XLA_FLAGS", ONEDNN_FLAGS)
