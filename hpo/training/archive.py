"""Loading a saved model, with the custom layers of the builder that made it."""

import errno
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from hpo.errors import SystemFaultError, UsageError
from hpo.training.keras_state import use_keras_state
from hpo.training.tensorflow_process import Builder, ModelSource, register_model_source
from hpo.user_code.files import read_user_code
from hpo.user_code.loading import load_module

# Keras extracts vocabularies to a temporary directory.
_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


@use_keras_state()
def load_model(
    path: Path, builder: Builder | None = None, fingerprint: str | None = None
) -> keras.Model:
    """`builder` is its file (FILE.py or FILE.py:FUNCTION) or the function itself.

    It is run only if the model needs it, and then its file must have the `fingerprint`, if given.
    """
    try:
        model = _open_model(path, None)
    except UsageError:
        if builder is None:
            raise
        with use_keras_state():
            scope = _run_builder_file(builder, fingerprint) if isinstance(builder, str) else builder
        model = _open_model(path, collect_custom_objects(scope))
    if keras.config.backend() != "tensorflow":
        register_model_source(model, ModelSource(path.read_bytes(), builder, fingerprint))
    return model


def read_model(path: Path, custom_objects: dict[str, Any] | None) -> keras.Model:
    """Safe mode is off only beside `custom_objects`, when the builder's code has run anyway."""
    return keras.saving.load_model(
        path, custom_objects, compile=False, safe_mode=custom_objects is None
    )


def collect_custom_objects(scope: types.ModuleType | Callable[..., Any]) -> dict[str, Any]:
    """The user's classes and functions that exist before a builder is called.

    `scope` is the builder's module, or the builder itself.
    """
    if isinstance(scope, types.ModuleType):
        namespace, local_marker = vars(scope), "<locals>"
    else:
        function = getattr(scope, "func", scope)
        namespace, local_marker = function.__globals__, f"{function.__qualname__}.<locals>"
    layers = {
        layer.__name__: layer
        for layer in _iterate_user_subclasses(keras.Layer)
        if local_marker not in layer.__qualname__
    }
    return layers | {
        name: value
        for name, value in namespace.items()
        if callable(value) and _is_user_defined(value)
    }


def describe_load_error(error: BaseException) -> str:
    """The first line of the root cause, which Keras wraps once for each enclosing model."""
    while isinstance(cause := error.__cause__ or error.__context__, TypeError | ValueError):
        error = cause
    return str(error).partition("\n")[0].partition(" Full object config")[0][:300]


def _run_builder_file(reference: str, fingerprint: str | None) -> types.ModuleType:
    file, _, function = (reference + ":" * reference.endswith(".py")).rpartition(":")
    builder = read_user_code(file, function)
    if fingerprint is not None and not builder.matches(fingerprint):
        raise UsageError(f"The builder {file} has changed since this model was trained.")
    try:
        return load_module(builder)
    except Exception as error:
        raise UsageError(f"The builder {file} raised {type(error).__name__}: {error}") from error


def _open_model(path: Path, custom_objects: dict[str, Any] | None) -> keras.Model:
    try:
        model = read_model(path, custom_objects)
        # A Lambda loses its global names, which shows only when it runs.
        if custom_objects is not None and keras.config.backend() == "tensorflow":
            model(keras.tree.map_structure(_create_blank_row, model.input))
        return model
    except Exception as error:  # a custom layer's own code runs here
        if isinstance(error, OSError) and error.errno in _WRITE_FAULTS:
            raise SystemFaultError(f"Cannot open {path}: {error}") from error
        hint = " If it has custom layers, give the builder that defines them."
        cause = describe_load_error(error) + ("" if custom_objects else hint)
        raise UsageError(f"Cannot open {path}: {cause}") from error


def _create_blank_row(spec: keras.KerasTensor) -> Any:
    row = np.full((1, *spec.shape[1:]), "" if spec.dtype == "string" else 0)
    return keras.ops.convert_to_tensor(row, spec.dtype)


def _iterate_user_subclasses(base: type[object]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        if _is_user_defined(subclass):
            yield subclass
        yield from _iterate_user_subclasses(subclass)


def _is_user_defined(value: object) -> bool:
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return package not in ("keras", "tensorflow")
