"""The strings that a function could use as dictionary keys, found without running it."""

import dis
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from hpo.user_code.modules import is_local_module


class _UnloadedModuleError(Exception):
    """The code imports a module that has not been loaded, so its content is unknown."""


def collect_strings(function: Callable[..., Any]) -> set[str] | None:
    """String constants and argument names in the user code that `function` reaches.

    Returns None if some of that code is not loaded, or if `function` is part of a library.
    """
    if not _is_user_module(getattr(function, "func", function).__module__):
        return None
    strings: set[str] = set()
    visited: dict[int, object] = {}  # holds each object, so that its id is not reused
    pending: list[object] = [function]
    try:
        while pending:
            if isinstance(value := pending.pop(), str):
                strings.add(value)
            elif id(value) not in visited:
                visited[id(value)] = value
                pending.extend(_list_references(value))
    except _UnloadedModuleError:
        return None
    return strings


def _list_references(value: object) -> list[object]:
    match value:
        case tuple() | list() | set() | frozenset():
            return list(value)
        case dict() | types.MappingProxyType():
            return [*value, *value.values()]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case staticmethod() | classmethod() | types.MethodType():
            return [value.__func__]
        case types.CellType():
            return [value.cell_contents] if value != types.CellType() else []
        case types.FunctionType() if _is_user_module(value.__module__):
            references = _iterate_code_references(value.__code__, value.__globals__)
            return [*references, value.__defaults__, value.__closure__, vars(value)]
        case types.ModuleType():
            return [vars(value)] if _is_user_module(value.__name__) else []
        case type() if _is_user_module(value.__module__):
            return [vars(value), value.__bases__]
    if _is_user_module(type(value).__module__):
        return [type(value), getattr(value, "__dict__", None)]
    return [getattr(value, "__wrapped__", None)] if callable(value) else []


def _iterate_code_references(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iterate_code_references(constant, namespace)
        else:
            yield constant
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield namespace.get(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            if instruction.argval not in sys.modules:
                raise _UnloadedModuleError
            yield sys.modules[instruction.argval]


@functools.cache
def _is_user_module(name: str) -> bool:
    """Neither the standard library nor an installed package."""
    return name == "__main__" or name not in sys.modules or is_local_module(sys.modules[name])
