"""The parts that define an object in memory."""

import functools
from collections.abc import Mapping
from enum import Enum
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
)
from typing import Any

from hpo.user_code.calls import get_variables
from hpo.user_code.libraries import list_library_parts
from hpo.user_code.ownership import is_record, is_user_class


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def list_object_parts(value: Any) -> list[Any]:
    """What defines `value`, besides its class and its contents as a container."""
    if type(value) in (list, tuple, dict, set, frozenset):
        return []
    if isinstance(value, Enum):
        return [value.name, value.value]
    if isinstance(value, functools.partial | functools.partialmethod):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, BuiltinFunctionType):
        return [value.__qualname__, value.__self__]
    attributes = getattr(value, "__dict__", None) or {}
    wrapped = attributes.get("__wrapped__")  # as under `functools.cache` or `tf.function`
    if isinstance(value, FunctionType):
        is_closure = "<locals>" in value.__qualname__ and wrapped is None
        variables = sorted(get_variables(value).items()) if is_closure else None
        registry = getattr(value, "registry", None)  # of `functools.singledispatch`
        return [wrapped or (value.__module__, value.__qualname__), variables, registry]
    if wrapped is not None:
        return [wrapped]
    if is_record(value):
        slots = {
            name: getattr(value, name, None)
            for base in type(value).__mro__
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType) and not is_dunder(name)
        }
        return [sorted({**attributes, **slots}.items(), key=lambda item: str(item[0]))]
    own_attributes = {name: attributes[name] for name in _list_assigned_names(value, attributes)}
    name = getattr(value, "__name__", None) if callable(value) else None  # as of a ufunc
    return [name, list_library_parts(value), own_attributes]


def _list_assigned_names(value: object, attributes: Mapping[str, Any]) -> list[str]:
    """The `attributes` that the user's subclass of a library's class assigns."""
    bases = filter(is_user_class, type(value).__mro__)
    names = {name for base in bases for name in vars(base).get("__static_attributes__", ())}
    return sorted(names & attributes.keys())
