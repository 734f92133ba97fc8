"""A config's Keras network."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import keras

from hpo.interface import DEFAULT_INTERFACE, ModelInterface, get_adapter_arguments
from hpo.schema import Schema
from hpo.space.parameters import Linear
from hpo.training.adapter import Adapter
from hpo.training.architecture import lay_out
from hpo.training.config import Config
from hpo.training.keras_state import KerasState, get_keras_state, use_keras_state
from hpo.user_code.files import UserCode
from hpo.user_code.loading import load_function

_trained_weights: weakref.WeakValueDictionary[int, keras.Variable] = weakref.WeakValueDictionary()


def build_network(
    config: Config,
    schema: Schema,
    builder: UserCode | None = None,
    interface: ModelInterface = DEFAULT_INTERFACE,
) -> keras.Model:
    params = config.training
    if isinstance(params, Linear):
        specs = lay_out(params, schema)
        layers = [getattr(keras.layers, spec.kind)(**spec.options) for spec in specs]
        return keras.Sequential([keras.Input(schema.input_shape), *layers])
    if builder is None:
        raise ValueError(f"{config.model} needs its builder")
    network = call_builder(builder, dict(config.params), schema)
    with use_keras_state(load_builder(builder)[1]):
        create_weights(network, create_adapter(schema, interface), schema)
    _register_weights(network, builder)
    return network


def create_adapter(schema: Schema, interface: ModelInterface) -> Adapter:
    return Adapter(**get_adapter_arguments(schema, interface))


def create_weights(network: keras.Model, adapter: Adapter, schema: Schema) -> None:
    """Calls a model that is not functional, since it may create weights at its first call."""
    if not (network.built and isinstance(network, keras.Function | keras.Sequential)):
        network(
            adapter.prepare_inputs(network, keras.ops.ones((2, *schema.input_shape), "float32"))
        )


@functools.lru_cache(maxsize=1)
def load_builder(builder: UserCode) -> tuple[Callable[..., Any], KerasState]:
    """The function, and the Keras settings that its module made, which apply to it alone."""
    with use_keras_state():
        return load_function(builder), get_keras_state()


def call_builder(builder: UserCode, params: dict[str, Any], schema: Schema) -> keras.Model:
    function, state = load_builder(builder)
    with use_keras_state(state):
        network = function(params, schema.nest_inputs(schema.input_shapes), schema.outputs)
    if not isinstance(network, keras.Model):
        raise TypeError(f"{builder.function} should return a keras.Model, not {network!r}")
    return network


def _register_weights(network: keras.Model, builder: UserCode) -> None:
    """Weights that an earlier trial or fold trained may have seen this one's validation rows."""
    if shared := [weight.path for weight in network.weights if id(weight) in _trained_weights]:
        raise ValueError(
            f"the weights {shared[0]} are shared between trials: create or load every trainable "
            f"layer inside {builder.function}"
        )
    _trained_weights.update((id(weight), weight) for weight in network.trainable_weights)
