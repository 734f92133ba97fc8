"""The parts of a library's object that define it, as opposed to its run-time state."""

import contextlib
import datetime
import decimal
import fractions
import hashlib
import inspect
import re
import sys
import uuid
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import ItemsView, KeysView, ValuesView
from pathlib import PurePath
from types import GenericAlias, MappingProxyType
from typing import Any

_VALUE_TYPES = (
    *(datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, fractions.Fraction),
    *(range, uuid.UUID, GenericAlias),
)
_STATEFUL_PACKAGES = ("optuna.study.", "optuna.storages.", "tqdm.", "rich.", "wandb.", "mlflow.")
# Keras numbers the names of layers in the order of their creation.
_GENERATED_KEYS = ("name", "keras_history", "input_layers", "output_layers", "shared_object_id")
_CHUNK_LENGTH = 1 << 18


def list_library_parts(value: Any) -> Any:
    """Plain values, containers and further objects. None if `value` is only run-time state."""
    if isinstance(value, _VALUE_TYPES):
        return repr(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, deque | UserList | KeysView | ValuesView | ItemsView):
        return list(value)
    if isinstance(value, MappingProxyType | ChainMap | UserDict):
        return dict(value)
    if _is_instance(value, "configparser", "RawConfigParser"):
        return {name: dict(value.items(name, raw=True)) for name in value}
    module = f"{type(value).__module__}."
    if module.partition(".")[0] in sys.stdlib_module_names or module.startswith(_STATEFUL_PACKAGES):
        return None
    if (parts := _list_data_parts(value)) is not None:
        return parts
    with contextlib.suppress(Exception):  # these run a library's code, or the user's
        if hasattr(type(value), "get_params"):
            return dict(sorted(value.get_params(deep=False).items()))
    with contextlib.suppress(Exception):
        if hasattr(type(value), "get_config"):
            return _remove_generated_names(value.get_config())
    with contextlib.suppress(Exception):
        if hasattr(type(value), "__array__"):
            return sys.modules["numpy"].asarray(value)
    return _get_constructor_arguments(value)


def _is_instance(value: object, module: str, *names: str) -> bool:
    """Imports nothing: no instance exists unless its module is imported."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names)


def _list_data_parts(value: Any) -> Any:
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        return value.data, value.mask
    if _is_instance(value, "numpy", "ndarray", "generic"):
        return _list_array_parts(sys.modules["numpy"].asarray(value))
    if _is_instance(value, "numpy", "dtype"):
        return str(value)
    if _is_instance(value, "numpy.random", "Generator"):
        # A seed from the operating system has 128 bits.
        seed = getattr(value.bit_generator.seed_seq, "entropy", None)
        return [seed] if isinstance(seed, int) and seed.bit_length() <= 64 else []
    if _is_instance(value, "pandas", "DataFrame"):
        return value.columns, value.index, [_list_column_parts(item) for _, item in value.items()]
    if _is_instance(value, "pandas", "Series"):
        return value.name, value.index, _list_column_parts(value)
    if _is_instance(value, "pandas", "Index"):
        return list(value.names), _list_column_parts(value)
    if _is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        matrix = value.tocoo(copy=False)
        return matrix.shape, matrix.coords, matrix.data
    return None


def _list_array_parts(array: Any) -> Any:
    if array.dtype.names:  # field by field, since the padding is not initialized
        return [(name, array[name]) for name in array.dtype.names]
    if array.dtype.hasobject:
        return array.shape, array.ravel().tolist()
    digest = hashlib.sha256()
    flags = ["external_loop", "buffered", "zerosize_ok"]
    for chunk in sys.modules["numpy"].nditer(array, flags, order="C", buffersize=_CHUNK_LENGTH):
        digest.update(chunk.tobytes())
    return array.shape, array.dtype.str, digest.hexdigest()


def _list_column_parts(column: Any) -> Any:
    if column.dtype == object:
        return column.tolist()
    hashes = sys.modules["pandas"].util.hash_pandas_object(column, index=False)
    return str(column.dtype), getattr(column.dtype, "categories", None), hashes.to_numpy()


def _remove_generated_names(config: Any) -> Any:
    if isinstance(config, dict):
        keys = (key for key in config if key not in _GENERATED_KEYS)
        return {key: _remove_generated_names(config[key]) for key in keys}
    if isinstance(config, list | tuple):
        return [_remove_generated_names(item) for item in config]
    return config


def _get_constructor_arguments(value: object) -> dict[str, Any]:
    """The attributes that are named like a parameter of `__init__`, such as `KFold.n_splits`."""
    attributes = getattr(value, "__dict__", {})
    names: set[str] = set()
    for base in type(value).__mro__:
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            arguments = inspect.getargs(inspect.unwrap(constructor).__code__)
            names.update(filter(None, [*arguments.args, arguments.varargs, arguments.varkw]))
    return {name: attributes[name] for name in sorted(names & attributes.keys())}
