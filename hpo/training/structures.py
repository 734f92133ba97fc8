"""Converting the models that builders return to a structure that Keras can nest and save."""

import inspect
from typing import Any

import keras


def apply_for_saving(network: keras.Model, inputs: Any) -> Any:
    """`network(inputs)` for inference on symbolic tensors, in a form that Keras can reload."""
    _remove_unaccepted_config(network)
    is_nested = isinstance(network, keras.Function) and (
        keras.tree.is_nested(network.input) or keras.tree.is_nested(network.output)
    )
    if not (is_nested or _needs_inlining(network)):
        return network(inputs)
    tensors = keras.tree.flatten(inputs)
    own_inputs = [keras.Input(tensor.shape[1:], dtype=tensor.dtype) for tensor in tensors]
    if isinstance(network, keras.Function) and not _needs_inlining(network):
        own_inputs, outputs = network.inputs, network.outputs
    else:
        packed = keras.tree.pack_sequence_as(inputs, own_inputs)
        outputs = keras.tree.flatten(_apply_inlined(network, packed))
    flat = keras.Model(_unwrap_list(own_inputs), _unwrap_list(outputs), name=network.name)
    return flat(_unwrap_list(tensors))


def _unwrap_list(tensors: list[Any]) -> Any:
    return tensors if tensors[1:] else tensors[0]


def _is_graph_model(layer: keras.Operation) -> bool:
    return isinstance(layer, keras.Model) and isinstance(layer, keras.Sequential | keras.Function)


def _needs_inlining(layer: keras.Operation) -> bool:
    """Whether `layer` must be replaced by the operations that it applies."""
    if isinstance(layer, keras.layers.Lambda):  # Keras saves a lambda without its global names
        function = layer.function
        is_anonymous = getattr(function, "__name__", None) == "<lambda>"
        return is_anonymous and bool(function.__globals__.keys() & function.__code__.co_names)
    if _is_graph_model(layer):  # a compiled model would be saved with its unused optimizer
        return layer.compiled or any(map(_needs_inlining, layer.layers))
    # Keras does not record the constructor arguments of a subclass of Model.
    if isinstance(layer, keras.Model) and type(layer).get_config is keras.Model.get_config:
        arguments = inspect.signature(type(layer).__init__).parameters
        return bool(arguments.keys() - {"self", "args", "kwargs", "name"})
    return False


def _apply_inlined(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
    if not _needs_inlining(layer):
        return layer(*args, **kwargs)
    if isinstance(layer, keras.Sequential):
        x = args[0]
        for sublayer in layer.layers:
            x = _apply_inlined(sublayer, x)
        return x
    if _is_graph_model(layer):
        uncompiled = keras.Model(layer.input, layer.output)  # a clone would be compiled again
        clone = keras.models.clone_model(
            uncompiled, clone_function=lambda sublayer: sublayer, call_function=_apply_inlined
        )
        return clone(*args, **kwargs)
    is_lambda = isinstance(layer, keras.layers.Lambda)
    function, options = (layer.function, layer.arguments) if is_lambda else (layer.call, {})
    kwargs = {"training": False} | kwargs
    accepted = inspect.signature(function).parameters.keys() & kwargs.keys()
    try:
        return function(*args, **options, **{name: kwargs[name] for name in accepted})
    except Exception as error:  # it uses more than layers and keras.ops
        remedy = "a named function" if is_lambda else "a get_config with its __init__ arguments"
        raise ValueError(f"Keras cannot save {layer.name}: give it {remedy}") from error


def _remove_unaccepted_config(layer: keras.Layer) -> None:
    """Keras adds name, trainable and dtype to a config even if `__init__` takes no **kwargs."""
    if isinstance(layer, keras.Model):
        for sublayer in layer.layers:
            _remove_unaccepted_config(sublayer)
    elif (signature := inspect.getfullargspec(type(layer).__init__)).varkw is None:
        unaccepted = {"name", "trainable", "dtype"} - {*signature.args, *signature.kwonlyargs}
        config = {key: value for key, value in layer.get_config().items() if key not in unaccepted}
        layer.get_config = config.copy
