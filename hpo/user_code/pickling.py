"""Serializing a callable with the state that the caller's process gave to its local modules."""

import contextlib
import inspect
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from hpo.user_code.loading import register_source_lines
from hpo.user_code.ownership import is_user_module
from hpo.user_code.values import ValueDigester

type Assignment = tuple[ModuleType | type, str, Any]
type Reducer = Callable[[Any], Any]  # as `Pickler.reducer_override`


class Pickle(NamedTuple):
    content: bytes
    buffers: list[pickle.PickleBuffer]
    module_names: set[str]  # those that it mentions


class _ModuleRecordingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, reducer: Reducer | None) -> None:
        self.buffers: list[pickle.PickleBuffer] = []
        super().__init__(file, buffer_callback=self.buffers.append if reducer else None)
        self._reducer = reducer
        self.module_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if self._reducer and (reduced := self._reducer(value)) is not NotImplemented:
            return reduced
        if isinstance(value, CodeType):  # cloudpickle would replace its file name
            return _restore_code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
        elif isinstance(value, type | FunctionType) and isinstance(value.__module__, str):
            self.module_names.add(value.__module__)
        return super().reducer_override(value)


class _FunctionWithState:
    """Is unpickled as `function`."""

    def __init__(self, function: Callable[..., Any], assignments: list[Assignment]) -> None:
        self._arguments = function, assignments

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_state, self._arguments


def _restore_code(data: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(data)
    if lines:
        register_source_lines(code.co_filename, lines)
    return code


def _restore_state(function: Callable[..., Any], assignments: list[Assignment]) -> Any:
    """Repeats assignments such as `config.WIDTH = 8`, which an import of `config` does not."""
    digester = ValueDigester()
    for owner, name, value in assignments:
        # An equal value stays: its module may rely on its identity.
        if name not in vars(owner) or (
            digester.digest_value(vars(owner)[name]) != digester.digest_value(value)
        ):
            setattr(owner, name, value)
    return function


def pickle_function(
    function: Callable[..., Any],
    attributes: Mapping[tuple[ModuleType | type, str], Any],
    by_value: Iterable[str],
    reducer: Reducer | None = None,
) -> Pickle:
    """With a `reducer`, which may replace any object, arrays stay out of band.

    `attributes` are those of modules and classes that `function` reads. The definitions of the
    modules `by_value` are copied into the pickle; those of the others are imported by a worker.
    """
    by_value = set(by_value)
    assignments = [
        (owner, name, value)
        for (owner, name), value in attributes.items()
        if _is_imported_state(owner, value, by_value)
    ]
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name in (by_value & sys.modules.keys()) - registered:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        # A lock or a connection of a module is created again by its import.
        assignments = [item for item in assignments if _is_picklable(item[2])]
        pickler = _ModuleRecordingPickler(file := io.BytesIO(), reducer)
        pickler.dump(_FunctionWithState(function, assignments))
    return Pickle(file.getvalue(), pickler.buffers, pickler.module_names)


def _is_imported_state(owner: ModuleType | type, value: Any, by_value: set[str]) -> bool:
    """Whether `value` is data, as opposed to a definition, in a module that a worker imports."""
    module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    if module in by_value or module not in sys.modules or not is_user_module(module):
        return False
    if isinstance(owner, type):
        return not (issubclass(owner, Enum) or hasattr(type(value), "__get__"))
    is_definition = callable(value) and hasattr(value, "__qualname__")
    return not inspect.ismodule(value) and not (is_definition and value.__module__ == module)


def _is_picklable(value: Any) -> bool:
    try:
        cloudpickle.dumps(value, buffer_callback=lambda _: None)  # copies no array
    except Exception:
        return False
    return True
