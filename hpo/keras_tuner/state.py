"""Finding out whether code has changed the variables and objects that it can reach."""

import contextlib
import dis
import functools
import inspect
import itertools
import zlib
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import keras
import keras_tuner
import numpy as np
import tensorflow as tf
from keras_tuner.engine.trial import Trial

from hpo.user_code.bytecode import find_accesses
from hpo.user_code.calls import get_variables
from hpo.user_code.objects import is_dunder
from hpo.user_code.ownership import is_user_class, is_user_function, is_user_module

_SCALAR_TYPES = (bool, int, float, complex, str, bytes, type(None))
# Of larger arrays and containers, evenly spaced elements are compared.
_MAX_ARRAY_ELEMENTS = 2**18
_MAX_ITEMS = 2**10
_MAX_DEPTH = 200  # `__reduce__` may create objects without end
# Their state is the search's own, is reset at each epoch, or is an order of rows.
_IGNORED_TYPES = (
    keras_tuner.Oracle,
    keras.metrics.Metric,
    keras.utils.PyDataset,
    tf.data.Dataset,
    tf.distribute.Strategy,
    tf.Tensor,
)

type _Part = tuple[str, Any]  # a name in the user's terms, and the value


class StateSnapshot:
    def __init__(self, roots: Iterable[_Part], ignored: Any = None) -> None:
        self.definitions: list[Any] = []  # the user's functions, classes and modules
        self._roots, self._ignored = list(roots), ignored
        self._fingerprints: dict[tuple[int, ...], tuple[str, Hashable]] = {}
        visited = {id(ignored): ignored}  # the values keep the ids unique
        pending: deque[tuple[tuple[int, ...], str, Any]] = deque()
        pending.extend(((index,), *root) for index, root in enumerate(self._roots))
        while pending:
            position, name, value = pending.popleft()
            if type(value) in _SCALAR_TYPES:
                self._fingerprints[position] = name, hash(repr(value))
                continue
            parts: list[_Part] = []
            if id(value) not in visited and len(position) < _MAX_DEPTH:
                visited[id(value)] = value
                with contextlib.suppress(Exception):  # any property or proxy may run
                    parts = list(self._list_parts(name, value))
            self._fingerprints[position] = name, (_identify_value(value), len(parts))
            pending.extend(((*position, index), *part) for index, part in enumerate(parts))

    def find_change(self) -> str | None:
        """The name of something that has changed since this snapshot."""
        old, new = self._fingerprints, StateSnapshot(self._roots, self._ignored)._fingerprints
        return next((item[0] for position, item in new.items() if old.get(position) != item), None)

    def predict_change(self) -> str | None:
        """The name of something that the code, by its text, assigns or adds to."""
        owners = {type(value): (name, value) for name, value in self._roots}
        for function in filter(is_user_function, self.definitions):
            for instruction in dis.get_instructions(function):
                if instruction.opname == "STORE_GLOBAL":
                    return str(instruction.argval)
            variables = get_variables(function)
            for access in find_accesses(function.__code__):
                name, steps = access.variable, [key for _, key in access.steps]
                value = (function.__globals__ if access.is_global else variables).get(name)
                if name == "self" and steps and (owner := _find_owner(function, owners)):
                    attribute = str(steps.pop(0))
                    name = f"{owner[0]}.{attribute}"
                    value = inspect.getattr_static(owner[1], attribute, None)
                if isinstance(value, list | set) and steps[:1] in (["append"], ["extend"], ["add"]):
                    return name
        return None

    def _list_parts(self, name: str, value: Any) -> Iterator[_Part]:
        if isinstance(value, ModuleType | type) or is_user_function(value):
            if _is_user_definition(value):
                self.definitions.append(value)
                yield from _list_definition_parts(value)
        elif isinstance(value, _IGNORED_TYPES):
            yield name, type(value)
        elif isinstance(value, keras.Layer | keras.Optimizer):
            variables = value.weights if isinstance(value, keras.Layer) else value.variables
            yield from ((f"the weights of {name}", variable) for variable in variables)
        elif isinstance(value, keras.losses.Loss):  # its pickle holds the time
            yield from ((name, type(value)), (name, vars(value)))
        elif isinstance(value, keras.Variable | tf.Variable):
            yield name, np.asarray(value.numpy())
        elif isinstance(value, np.ndarray):
            sample = value.flat[:: value.size // _MAX_ARRAY_ELEMENTS | 1]
            content = sample.tolist() if sample.dtype.hasobject else zlib.crc32(sample.tobytes())
            yield name, (value.shape, content)
        elif isinstance(value, tf.types.experimental.PolymorphicFunction):
            yield name, value.python_function
        elif isinstance(value, MethodType):
            yield from ((name, value.__func__), (name, value.__self__))
        elif isinstance(value, FunctionType | BuiltinFunctionType):
            yield name, getattr(value, "__wrapped__", None)
        elif type(value) in (list, tuple, set, frozenset, dict):
            yield name, len(value)
            items = _sample_items(value.items() if type(value) is dict else value)
            if set(map(type, items)).issubset(_SCALAR_TYPES):
                items = [repr(items)]
            yield from ((name, item) for item in items)
        else:
            yield from _list_object_parts(name, value)


def find_added_attribute(trial: Any) -> str | None:
    """`Trial.get_state`, by which a trial travels, omits such an attribute."""
    added_names = vars(trial).keys() - vars(Trial(None, trial.trial_id)).keys()
    return f"trial.{min(added_names)}" if added_names else None


def _find_owner(method: FunctionType, owners: dict[type, _Part]) -> _Part | None:
    """The root on which a trial may call `method`."""
    name = method.__name__
    matches = (root for cls, root in owners.items() if getattr(cls, name, None) is method)
    return None if name == "__init__" else next(matches, None)


def _identify_value(value: Any) -> Any:
    is_definition = isinstance(value, ModuleType | type | FunctionType)
    return getattr(value, "__name__", "") if is_definition else type(value)


def _is_user_definition(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_user_module(value.__name__)
    return is_user_class(value) or is_user_function(value)


def _list_definition_parts(value: Any) -> Iterator[_Part]:
    for name, member in vars(value).items():
        if isinstance(member, staticmethod | classmethod):
            member = member.__func__
        elif isinstance(member, property):
            member = member.fget
        if is_user_function(member) or not (is_dunder(name) or name == "_abc_impl"):
            yield f"{value.__name__}.{name}", member
    if isinstance(value, type):
        yield from ((base.__name__, base) for base in value.__bases__)
    elif isinstance(value, FunctionType):
        yield from get_variables(value).items()
        for name in _list_names(value.__code__):
            if not is_dunder(name):
                yield name, value.__globals__.get(name)


@functools.lru_cache(maxsize=4096)
def _list_names(code: CodeType) -> list[str]:
    nested = (
        _list_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)
    )
    return sorted({*code.co_names, *itertools.chain.from_iterable(nested)})


def _list_object_parts(name: str, value: Any) -> Iterator[_Part]:
    """What pickle would store."""
    yield name, type(value)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # any `__reduce__` may run
        reduced = None
    if not isinstance(reduced, tuple):
        reduced = (None, (), getattr(value, "__dict__", None))
    _, arguments, state, *iterators = (*reduced, None)[:5]
    yield name, [arguments, *(list(iterator or ()) for iterator in iterators)]
    if type(state) is dict and (is_user_class(type(value)) or name == "tuner"):
        yield from ((f"{name}.{key}", item) for key, item in state.items())
    else:
        yield name, state


def _sample_items(items: Collection[Any]) -> list[Any]:
    return list(itertools.islice(items, 0, None, len(items) // _MAX_ITEMS | 1))
