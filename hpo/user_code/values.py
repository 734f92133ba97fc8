"""Digests of callables in memory, and of the values that they read."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from hpo.user_code.bytecode import Access, find_accesses, find_imports
from hpo.user_code.calls import MISSING, get_variables, resolve_call
from hpo.user_code.definitions import digest_definition
from hpo.user_code.modules import resolve_import
from hpo.user_code.objects import is_dunder, list_object_parts
from hpo.user_code.ownership import is_record, is_user_class, is_user_function, is_user_module
from hpo.user_code.syntax import compute_digest

_SCALAR_TYPES = (bool, int, float, complex, str, bytes, type(None))
_MAX_DEPTH = 100


class ValueDigester:
    """Computes digests that are equal from one process to the next.

    Of a settings object, a digest covers only the attributes and keys that the code reads,
    unless the object itself is used: a script's settings also hold its budget.
    """

    def __init__(self) -> None:
        self.module_names: set[str] = set()  # those that the code uses or imports
        self.attributes: dict[tuple[ModuleType | type, str], Any] = {}  # those that it reads
        self._digests: dict[tuple[object, ...], str] = {}
        self._digested: list[object] = []  # keeps the ids in `_digests` unique
        self._depth = 0

    def digest_callable(self, function: Any) -> str:
        """Covers only what a call of `function` reads."""
        call = resolve_call(function)
        return self._digest_function(*call) if call else self.digest_value(function)

    def digest_value(self, value: Any) -> str:
        if type(value) is bytes:
            return hashlib.sha256(value).hexdigest()
        if type(value) in _SCALAR_TYPES:
            return hex(value) if type(value) is int else ascii(value)
        return self._memoize((id(value),), value, lambda: self._list_value_parts(value))

    def _memoize(
        self, key: tuple[object, ...], owner: object, list_parts: Callable[[], Iterator[str]]
    ) -> str:
        if self._depth >= _MAX_DEPTH:
            return "maximum depth"
        if key not in self._digests:
            self._digested.append(owner)
            self._digests[key] = "cycle"
            self._depth += 1
            self._digests[key] = compute_digest(list(list_parts()))
            self._depth -= 1
        return self._digests[key]

    def _list_value_parts(self, value: Any) -> Iterator[str]:
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
            yield value.__name__
        elif isinstance(value, type):
            yield from self._list_class_parts(value)
        elif is_user_function(value):
            yield self._digest_function(value, {})
        elif isinstance(value, functools.partial | MethodType) and (call := resolve_call(value)):
            yield self._digest_function(*call)
        else:
            yield self.digest_value(type(value))
            yield from self._list_contents(value)
            yield from map(self.digest_value, list_object_parts(value))

    def _list_contents(self, value: Any) -> Iterator[str]:
        if isinstance(value, set | frozenset):
            yield from sorted(map(self.digest_value, value))
        elif isinstance(value, dict):
            yield from map(self.digest_value, (list(value), list(value.values())))
        elif isinstance(value, list | tuple):
            if set(map(type, value)).issubset(_SCALAR_TYPES):
                yield ascii(list(value))
            else:
                yield from map(self.digest_value, value)
        elif base := next((base for base in _SCALAR_TYPES if isinstance(value, base)), None):
            yield base.__repr__(value)  # type: ignore[call-arg]

    def _list_class_parts(self, cls: type) -> Iterator[str]:
        if not is_user_class(cls):
            yield f"{cls.__module__}.{cls.__qualname__}"
            return
        self.module_names.add(cls.__module__)
        yield cls.__name__
        yield from map(self.digest_value, cls.__bases__)
        members = dict(vars(cls))
        if issubclass(cls, Enum):
            yield self.digest_value({name: item.value for name, item in cls.__members__.items()})
        fields = members.get("__dataclass_fields__") or members.get("__pydantic_fields__") or {}
        for name, field in fields.items():
            yield self.digest_value((name, field.default, field.default_factory))
        for name, member in sorted(members.items()):
            is_method = is_user_function(inspect.unwrap(member) if callable(member) else member)
            is_internal = is_dunder(name) or (name[0] == "_" and issubclass(cls, Enum))
            if is_method or not is_internal:
                self._record_attribute(cls, name, member)
                yield f"{name} {self.digest_value(member)}"

    def _digest_function(self, function: FunctionType, arguments: Mapping[str, Any]) -> str:
        key = (
            "call",
            id(function),
            *((name, id(value)) for name, value in sorted(arguments.items())),
        )
        return self._memoize(
            key, (function, arguments), lambda: self._list_function_parts(function, arguments)
        )

    def _list_function_parts(
        self, function: FunctionType, arguments: Mapping[str, Any]
    ) -> Iterator[str]:
        code, namespace = function.__code__, function.__globals__
        module = sys.modules.get(namespace.get("__name__", ""))
        self.module_names.add(namespace.get("__name__", ""))
        for imported in find_imports(code):
            self.module_names.update(resolve_import(*imported, namespace.get("__package__") or ""))
        variables = get_variables(function) | dict(arguments)

        def get_variable(access: Access) -> Any:
            value = (namespace if access.is_global else variables).get(access.variable, MISSING)
            if access.is_global and value is not MISSING and module and vars(module) is namespace:
                self._record_attribute(module, access.variable, value)
            return value

        parts = set()
        for access in find_accesses(code):
            if access.variable in ("globals", "eval") and access.is_global:
                parts.add(self.digest_value(_get_definitions(namespace)))
            value = get_variable(access)
            if value is MISSING or (access.is_global and access.variable == "__file__"):
                continue
            value, step_count = self._follow_steps(value, access.steps)
            call = None
            if access.callee and step_count == len(access.steps):
                steps = access.callee.steps
                callee, callee_step_count = self._follow_steps(get_variable(access.callee), steps)
                if callee_step_count == len(steps):
                    call = resolve_call(callee, access.parameter, value)
            digest = self._digest_function(*call) if call else self.digest_value(value)
            parts.add(f"{access.variable} {access.steps[:step_count]!a} {digest}")
        yield digest_definition(function)
        yield from sorted(parts)
        if attributes := {k: v for k, v in vars(function).items() if not is_dunder(k)}:
            yield self.digest_value(attributes)

    def _follow_steps(self, value: Any, steps: tuple[tuple[str, Any], ...]) -> tuple[Any, int]:
        """The value at the longest prefix of `steps` that runs no code, and its length."""
        for index, (kind, key) in enumerate(steps):
            result = MISSING
            if kind == "attribute":
                result = self._get_attribute(value, key)
            elif type(value) is dict:
                result = value.get(key, MISSING)
            if result is MISSING:
                return value, index
            if isinstance(result, property):
                return MethodType(result.fget, value) if result.fget else value, index
            value = result
        return value, len(steps)

    def _get_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleType):
            value = vars(owner).get(name, MISSING) if is_user_module(owner.__name__) else MISSING
            if value is not MISSING:
                self.module_names.add(owner.__name__)
                self._record_attribute(owner, name, value)
            return value
        is_class = is_user_class(owner)
        if not (is_class or is_record(owner)) or is_dunder(name):
            return MISSING
        value = inspect.getattr_static(owner, name, MISSING)
        cls = owner if is_class else type(owner)
        definer = next((base for base in cls.__mro__ if vars(base).get(name, name) is value), None)
        if definer is None:
            return value
        self._record_attribute(definer, name, value)
        if isinstance(value, property):
            return MISSING if is_class else value
        if not hasattr(type(value), "__get__"):
            return value
        is_tuple_field = name in getattr(cls, "_fields", ())
        bindable = (FunctionType, staticmethod, classmethod, MemberDescriptorType)
        if isinstance(value, bindable) or is_tuple_field:
            return getattr(owner, name, MISSING)
        return MISSING

    def _record_attribute(self, owner: ModuleType | type, name: str, value: Any) -> None:
        if value is not MISSING and not is_dunder(name):
            self.attributes[owner, name] = value


def _get_definitions(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The functions and classes that `globals()[name]` may select."""
    return {
        name: value
        for name, value in sorted(namespace.items())
        if name[0] != "_" and (is_user_function(value) or is_user_class(value))
    }
