"""Refusing a searched parameter of a builder that cannot change the trained model."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import keras

from hpo.errors import UsageError
from hpo.schema import Schema
from hpo.space.parameters import LOSS_PARAMETERS, OPTIMIZER_PARAMETERS, Custom
from hpo.training.code_strings import collect_strings
from hpo.training.config import Config
from hpo.training.networks import call_builder, load_builder
from hpo.user_code.files import UserCode

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[a-z]")  # of str.format and of the % operator

_validated: set[tuple[UserCode, str]] = set()  # each may cost an extra call of the builder


class RecordingDict(dict[str, Any]):
    """Records which keys are looked up. Iteration and copying count as reading every key."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.read_keys: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read_keys.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self.read_keys.add(key)
        return super().get(key, default)

    def pop(self, key: str, /, *default: Any) -> Any:
        self.read_keys.add(key)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:
        self.read_keys.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        self.read_keys.update(self.keys())
        return super().items()

    def values(self) -> Any:
        self.read_keys.update(self.keys())
        return super().values()


class _UnusableValue:
    """A comparison with it raises, as do arithmetic, hashing and serialization."""

    def __eq__(self, other: object) -> bool:
        raise TypeError("the builder uses this parameter")

    def __bool__(self) -> bool:
        raise TypeError("the builder uses this parameter")


def list_unused_names(
    network: keras.Model, params: RecordingDict, config: Config, schema: Schema, builder: UserCode
) -> set[str]:
    """The config's parameters that the builder leaves to hpo. `network` was built from `params`."""
    names = config.params.keys() - params.read_keys
    if names or not network.compiled:
        return names
    # A copy of `params` reads every key, so each value is tested by building the model without it.
    for name in config.params.keys() & {*LOSS_PARAMETERS, *OPTIMIZER_PARAMETERS}:
        with contextlib.suppress(Exception):
            other_network = call_builder(builder, config.params | {name: _UnusableValue()}, schema)
            if _describe_network(other_network, ()) == _describe_network(network, ()):
                names.add(name)
    return names


def validate_builder_parameters(
    network: keras.Model,
    params: RecordingDict,
    config: Config,
    schema: Schema,
    builder: UserCode,
    searched_names: Collection[str],
    unused_arguments: Collection[str],
) -> None:
    """Raises `UsageError` for a searched parameter that cannot affect `network`.

    `network` was built from `params`. `unused_arguments` are those of `compile` that hpo replaces.
    """
    for name in config.params:
        if (
            name not in searched_names
            or name in Custom.model_fields
            or (builder, name) in _validated
        ):
            continue
        if name not in params.read_keys:
            if not _may_read_key(builder, name, params.read_keys):
                raise UsageError(
                    f"The space searches {name}, but the builder {builder.function} never reads "
                    f"params[{name!r}], and it is not one of hpo's training parameters "
                    f"({', '.join(Custom.model_fields)}). Use it in the builder, or remove it."
                )
            continue
        is_replaced = network.compiled and unused_arguments
        if is_replaced and _only_affects_arguments(
            network, config, schema, builder, name, unused_arguments
        ):
            arguments = " and ".join(unused_arguments)
            raise UsageError(
                f"The space searches {name}, which the builder {builder.function} only passes to "
                f"compile, but the space's own parameters replace the compiled {arguments}. Remove "
                f"{arguments} from the space, or {name}."
            )
        _validated.add((builder, name))


def _may_read_key(builder: UserCode, name: str, read_keys: set[str]) -> bool:
    """Whether the builder's code holds `name`, or a template such as `units_{i}` that gives it."""
    strings = collect_strings(load_builder(builder)[0])
    if strings is None or name in strings:
        return True
    fragments = {part for text in strings - read_keys for part in _PLACEHOLDER.split(text) if part}
    return any(name.startswith(part) or name.endswith(part) for part in fragments)


def _only_affects_arguments(
    network: keras.Model,
    config: Config,
    schema: Schema,
    builder: UserCode,
    name: str,
    arguments: Collection[str],
) -> bool:
    """Whether another value of parameter `name` changes only these `arguments` of `compile`."""
    # A loss may not be serializable, and the other value may be outside what the builder accepts.
    with contextlib.suppress(Exception):
        value, rest, selected = config.params[name], *_describe_network(network, arguments)
        if not isinstance(value, int | float):  # no other valid word is known
            word = json.dumps(value).lower()
            return word in selected and word not in rest
        if isinstance(value, float):
            other_value = value * 0.99 or 0.01
        else:
            other_value = (not value) if isinstance(value, bool) else value + 1
        other_network = call_builder(builder, config.params | {name: other_value}, schema)
        other_rest, other_selected = _describe_network(other_network, arguments)
        return other_rest == rest and other_selected != selected
    return False


def _describe_network(network: keras.Model, arguments: Collection[str]) -> tuple[str, str]:
    """All but these compile `arguments`, and they, as JSON less the names that Keras numbers."""
    compiled = network.get_compile_config()
    selected_values = [compiled.pop(name) for name in arguments]
    rest, selected = (
        re.sub(r'_\d+"|"shared_object_id": \d+', '"', json.dumps(value, default=str).lower())
        for value in ((network.get_config(), compiled), selected_values)
    )
    return rest, selected
