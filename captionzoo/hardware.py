"""What this machine is fastest at."""

import os

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features


def tune_xla() -> None:
    """Has XLA hand matrix products to oneDNN, without which bfloat16 is no faster than float32.

    XLA reads its flags once, so this must come before TensorFlow first computes. A user's own flags are left alone.
    """
    if cpu_features.get("AVX512BF16"):
        flags = "--xla_cpu_use_onednn --xla_cpu_experimental_onednn_custom_call --xla_cpu_prefer_vector_width=512"
        os.environ.setdefault("XLA_FLAGS", flags)


def on_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def fastest_precision() -> str:
    """A Keras dtype policy. Half precision is slower than float32 wherever it has to be emulated."""
    import tensorflow as tf

    for gpu in tf.config.list_physical_devices("GPU"):
        generation, _ = tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0))
        return "mixed_bfloat16" if generation >= 8 else "mixed_float16" if generation == 7 else "float32"
    return "mixed_bfloat16" if cpu_features.get("AVX512BF16") else "float32"
