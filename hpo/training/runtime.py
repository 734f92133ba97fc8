"""Loading TensorFlow in a process that exists to run models: quickly, quietly and once."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from hpo.gpus import MEMORY_LIMIT_VARIABLE
from hpo.training.kernels import Kernels

# TensorFlow and Keras import each of these if it is installed, for features that hpo never uses.
_OPTIONAL_IMPORTS = ("IPython", "jax", "matplotlib", "pandas", "scipy", "sklearn", "torch")


def set_keras_backend(name: str) -> None:
    """These variables override keras.json."""
    os.environ.update(KERAS_BACKEND=name, KERAS_NNX_ENABLED="false", KERAS_X64_MODE="explicit_x64")


def start_tensorflow(kernels: Kernels, slot: int | None = 0) -> None:
    """Call before anything imports TensorFlow: it reads its settings as it loads.

    `slot` chooses the GPU, and None hides them all.
    """
    set_keras_backend("tensorflow")
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS=str(int(kernels.onednn)))
    gc.disable()  # the import makes a million long-lived objects, and collecting them finds nothing
    with hide_imports(*_OPTIONAL_IMPORTS), suppress_native_logs():
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(kernels.threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        # Left on, this pass spends longer on a short trial's graph than it saves.
        tf.config.optimizer.set_experimental_options({"function_optimization": False})
        if slot is None:
            tf.config.set_visible_devices([], "GPU")
        else:
            assign_gpu(tf.config, slot)
        tf.constant(0)  # sets up the devices, which is when a missing CUDA driver is announced
    tf.get_logger().setLevel(logging.ERROR)
    gc.freeze()
    gc.enable()


def assign_gpu(config: Any, slot: int) -> None:
    """Workers take the GPUs in turn, and of a GPU's memory only what they need."""
    if gpus := config.list_physical_devices("GPU"):
        gpu = gpus[slot % len(gpus)]
        config.set_visible_devices(gpu, "GPU")
        if limit := os.environ.get(MEMORY_LIMIT_VARIABLE):
            # This excludes `set_memory_growth`; workers have TF_FORCE_GPU_ALLOW_GROWTH instead.
            device = config.LogicalDeviceConfiguration(memory_limit=int(limit))
            config.set_logical_device_configuration(gpu, [device])
        else:
            config.experimental.set_memory_growth(gpu, True)


@contextlib.contextmanager
def hide_imports(*names: str) -> Iterator[None]:
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:  # a user's builder may import them
            del sys.modules[name]


@contextlib.contextmanager
def suppress_native_logs() -> Iterator[None]:
    """TensorFlow's first notices ignore its log level. A failed import still raises."""
    original = os.dup(2)
    with open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
