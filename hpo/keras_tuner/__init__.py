"""KerasTuner's interface, with a worker per core, the fused loop and an hpo study.

import hpo.keras_tuner as kt
"""

import gc
import sys
from types import ModuleType
from typing import Any

# The import makes a million long-lived objects. Frozen, they cost nothing in the two full
# collections that KerasTuner runs for each model, and forked workers keep sharing their pages.
_was_collecting = gc.isenabled()
gc.disable()
try:
    import keras_tuner
finally:
    gc.freeze()
    if _was_collecting:
        gc.enable()

from hpo.keras_tuner import launcher  # noqa: E402

launcher.fork_server_early()

from hpo.keras_tuner import oracles, tuners  # noqa: E402
from hpo.keras_tuner.tuners import (  # noqa: E402
    AutoSearch,
    BayesianOptimization,
    GridSearch,
    Hyperband,
    RandomSearch,
    SklearnTuner,
    Tuner,
)

HyperModel = keras_tuner.HyperModel
HyperParameters = keras_tuner.HyperParameters
Objective = keras_tuner.Objective
Oracle = keras_tuner.Oracle
synchronized = keras_tuner.synchronized
__version__ = keras_tuner.__version__

__all__ = [
    "AutoSearch",
    "BayesianOptimization",
    "GridSearch",
    "HyperModel",
    "HyperParameters",
    "Hyperband",
    "Objective",
    "Oracle",
    "RandomSearch",
    "SklearnTuner",
    "Tuner",
    "oracles",
    "synchronized",
    "tuners",
]


def _mirror_module(original: ModuleType) -> Any:
    """An importable copy of one of KerasTuner's public modules, with hpo's tuner classes."""
    mirror = sys.modules[f"hpo.{original.__name__}"] = ModuleType(f"hpo.{original.__name__}")
    for name, value in vars(original).items():
        if not name.startswith("_"):
            is_module = isinstance(value, ModuleType)
            setattr(
                mirror, name, _mirror_module(value) if is_module else vars(tuners).get(name, value)
            )
    return mirror


applications = _mirror_module(keras_tuner.applications)
engine = _mirror_module(keras_tuner.engine)
errors = _mirror_module(keras_tuner.errors)
