"""Sending a search to workers: the tuner, its arguments, and the script's global settings."""

import copyreg
import dis
import functools
import logging
import sys
import warnings
from dataclasses import dataclass, replace
from types import CodeType, ModuleType
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from hpo.keras_tuner.datasets import reduce_dataset
from hpo.keras_tuner.execution import SearchCall
from hpo.keras_tuner.state import StateSnapshot
from hpo.keras_tuner.worker_oracle import WorkerOracle
from hpo.user_code.functions import capture_function
from hpo.user_code.ownership import is_user_class, is_user_function
from hpo.user_code.snapshot import UserCode
from hpo.user_code.values import ValueDigester


def capture_search(call: SearchCall, snapshot: StateSnapshot) -> UserCode:
    """A function that returns `call`, or else a `pickle_error`."""
    collector = _ReferenceCollector()
    for definition in snapshot.definitions:
        collector.digest_value(definition)
    # The settings come first, because they register the classes that saved layers name.
    function = functools.partial(_get_call, _GlobalSettings.capture(), call)
    code = capture_function(
        function, collector, functools.partial(_reduce_value, call.tuner.oracle)
    )
    # As arrays, they stay out of band on the way through Ray too.
    return replace(code, buffers=tuple(np.asarray(buffer.raw()) for buffer in code.buffers))


def take_snapshot(call: SearchCall) -> StateSnapshot:
    tuner = call.tuner
    roots = [("tuner", tuner), ("hypermodel", tuner.hypermodel), *call.kwargs.items()]
    return StateSnapshot([*roots, ("an argument of search", call.args)], tuner.oracle)


def _get_call(_: object, call: SearchCall) -> SearchCall:
    return call


class _ReferenceCollector(ValueDigester):
    """Finds the local modules and the module attributes that code uses, and hashes no data."""

    def digest_value(self, value: Any) -> str:
        is_definition = isinstance(value, ModuleType | type) or is_user_function(value)
        return super().digest_value(value) if is_definition else ""


@dataclass(frozen=True)
class _GlobalSettings:
    """Unpickling applies them."""

    floatx: str
    epsilon: float
    image_data_format: str
    dtype_policy: str
    custom_objects: dict[str, Any]
    is_logging_interactive: bool
    run_functions_eagerly: bool
    log_levels: dict[str, int]
    warning_filters: list[Any]

    @classmethod
    def capture(cls) -> Self:
        return cls(
            keras.config.floatx(),
            keras.config.epsilon(),
            keras.config.image_data_format(),
            keras.config.dtype_policy().name,
            dict(keras.saving.get_custom_objects()),
            keras.config.is_interactive_logging_enabled(),
            tf.config.functions_run_eagerly(),
            {logger.name: logger.level for logger in list_loggers()},
            list(warnings.filters),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _apply_settings, tuple(vars(self).values())


def _apply_settings(*values: Any) -> None:
    settings = _GlobalSettings(*values)
    keras.config.set_floatx(settings.floatx)
    keras.config.set_epsilon(settings.epsilon)
    keras.config.set_image_data_format(settings.image_data_format)
    keras.config.set_dtype_policy(settings.dtype_policy)
    for key, value in settings.custom_objects.items():
        package, separator, name = key.partition(">")
        if separator:
            keras.saving.register_keras_serializable(package, name)(value)
        keras.saving.get_custom_objects()[key] = value
    if not settings.is_logging_interactive:
        keras.config.disable_interactive_logging()
    tf.config.run_functions_eagerly(settings.run_functions_eagerly)
    for name, level in settings.log_levels.items():
        logging.getLogger(name).setLevel(level)
    warnings.resetwarnings()
    warnings.filters[:] = settings.warning_filters  # type: ignore[index]


def list_loggers() -> list[logging.Logger]:
    loggers = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in loggers if isinstance(logger, logging.Logger))]


def _reduce_value(oracle: Any, value: Any) -> Any:
    """Raises for what pickle would accept, but not restore as it is."""
    if value is oracle:
        return WorkerOracle.reduce_oracle(oracle)
    if value is sys.modules.get("__main__"):
        raise TypeError("the code uses the module __main__")
    if isinstance(value, CodeType):
        names = {
            item.argval for item in dis.get_instructions(value) if item.opname == "LOAD_GLOBAL"
        }
        if dynamic_names := sorted(names & {"globals", "eval", "exec"}):
            raise TypeError(f"{value.co_qualname} calls {dynamic_names[0]}()")
    elif isinstance(value, np.memmap):
        raise TypeError("an array is memory-mapped")
    elif isinstance(value, keras.KerasTensor):  # its layer's copy has no record of the call
        raise TypeError("a KerasTensor was created before the search")
    elif isinstance(value, tf.data.Dataset):
        return reduce_dataset(value)
    elif type(value) is tf.distribute.MirroredStrategy:
        return tf.distribute.MirroredStrategy, ()  # over the worker's own devices
    elif isinstance(value, keras.losses.Loss):
        return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
    elif isinstance(value, keras.Layer | keras.Metric | keras.Optimizer):
        # Keras pickles these by `get_config`, which need not cover a subclass's attributes.
        for part in value._flatten_layers() if isinstance(value, keras.Layer) else [value]:
            if is_user_class(type(part)) or isinstance(part, keras.layers.Lambda):
                raise TypeError(f"a {type(part).__name__} object was created before the search")
    return NotImplemented
