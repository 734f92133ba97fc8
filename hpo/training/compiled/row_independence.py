"""Proofs that a result does not depend on how rows are grouped into batches.

Each is a list of Keras' own classes. Whatever is not listed is computed batch by batch.
"""

import math
from typing import Any

import keras
from keras import layers, losses, metrics

from hpo.training.compiled.eligibility import is_defined_in_keras

_LAYERS = {
    layers.InputLayer, layers.Dense, layers.Embedding, layers.Flatten, layers.Reshape,
    layers.Activation, layers.ReLU, layers.LeakyReLU, layers.PReLU, layers.ELU, layers.Softmax,
    layers.Dropout, layers.SpatialDropout1D, layers.SpatialDropout2D, layers.GaussianNoise,
    layers.BatchNormalization, layers.LayerNormalization, layers.Normalization, layers.Rescaling,
    layers.Add, layers.Multiply, layers.Average, layers.Concatenate,
    layers.Conv1D, layers.Conv2D, layers.SeparableConv2D, layers.DepthwiseConv2D,
    layers.MaxPooling1D, layers.MaxPooling2D, layers.AveragePooling1D, layers.AveragePooling2D,
    layers.GlobalMaxPooling1D, layers.GlobalMaxPooling2D, layers.ZeroPadding2D,
    layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D,
    layers.LSTM, layers.GRU, layers.SimpleRNN, layers.Masking,
}  # fmt: skip
_LOSSES = {
    losses.SparseCategoricalCrossentropy, losses.sparse_categorical_crossentropy,
    losses.CategoricalCrossentropy, losses.categorical_crossentropy,
    losses.BinaryCrossentropy, losses.binary_crossentropy,
    losses.MeanSquaredError, losses.mean_squared_error,
    losses.MeanAbsoluteError, losses.mean_absolute_error,
    losses.Huber, losses.huber,
}  # fmt: skip
# Cross-entropy metrics are absent: they read the logits behind a softmax or sigmoid output.
_METRICS = {
    metrics.BinaryAccuracy, metrics.CategoricalAccuracy, metrics.SparseCategoricalAccuracy,
    metrics.TopKCategoricalAccuracy, metrics.SparseTopKCategoricalAccuracy,
    metrics.MeanAbsoluteError, metrics.MeanSquaredError, metrics.RootMeanSquaredError,
    metrics.MeanAbsolutePercentageError, metrics.AUC, metrics.Precision, metrics.Recall,
}  # fmt: skip
_ASSUMED_LENGTH = 256  # of an axis that the model leaves undefined


def are_metrics_additive(model: keras.Model, y: Any, y_pred: Any, weights: Any) -> bool:
    """Whether one update with many batches like this one equals an update with each."""
    tensors = [y, y_pred] if weights is None else [y, y_pred, weights]
    if not all(hasattr(tensor, "shape") and len(tensor.shape) <= 2 for tensor in tensors):
        return False
    if getattr(y_pred, "_keras_mask", None) is not None or None in tuple(y_pred.shape)[1:]:
        return False
    return has_only_additive_metrics(model)


def has_only_additive_metrics(model: keras.Model) -> bool:
    container = get_metric_container(model)
    return container is None or (container.built and set(map(type, container.metrics)) <= _METRICS)


def get_metric_container(model: keras.Model) -> Any:
    """The metric that holds those given to `compile`, or None."""
    return next((metric for metric in model.metrics if metric.name == "compile_metrics"), None)


def is_evaluation_row_wise(model: keras.Model) -> bool:
    """Whether each row's output and loss are deterministic and independent of the other rows."""
    return (
        _is_loss_row_wise(losses.get(model.loss) if isinstance(model.loss, str) else model.loss)
        and count_outputs(model) == 1
        and type(model).compute_loss is keras.Model.compute_loss
        and "compute_loss" not in vars(model)
        and _is_layer_row_wise(model)
    )


def count_outputs(model: keras.Model) -> int | None:
    """None for a subclassed model, whose outputs are unknown until it is called."""
    return len(model.outputs) if _is_graph_model(model) else None


def get_largest_activation_size(model: keras.Model) -> int:
    """The number of values for one row in the largest input or output of a layer."""
    tensors = keras.tree.flatten([model.inputs, [layer.output for layer in _list_called(model)]])
    sizes = [math.prod(size or _ASSUMED_LENGTH for size in tensor.shape[1:]) for tensor in tensors]
    return int(max(sizes))


def _list_called(model: keras.Model) -> list[keras.Layer]:
    return [
        leaf
        for layer in model.layers
        for leaf in (_list_called(layer) if isinstance(layer, keras.Model) else [layer])
    ]


def _is_graph_model(layer: keras.Layer) -> bool:
    is_graph = isinstance(layer, keras.Sequential | keras.Function) and is_defined_in_keras(
        type(layer)
    )
    return is_graph and hasattr(layer, "outputs")  # an unbuilt Sequential model has none


def _is_loss_row_wise(loss: Any) -> bool:
    if type(loss) not in _LOSSES:
        return any(loss is function for function in _LOSSES)
    config = loss.get_config()
    return (
        config["reduction"] in ("sum_over_batch_size", "mean")
        and config.get("ignore_class") is None  # its mean is over the other rows of each batch
        and _excludes_batch_axis(config.get("axis", -1))
    )


def _is_layer_row_wise(layer: Any) -> bool:
    if getattr(layer, "activity_regularizer", None) is not None:
        return False
    # Only the nodes record a call with `training=True`, as in Monte Carlo dropout.
    if any(node.arguments.kwargs.get("training") for node in layer._inbound_nodes):
        return False
    if type(layer) is layers.Bidirectional:
        return _is_layer_row_wise(layer.forward_layer) and _is_layer_row_wise(layer.backward_layer)
    if isinstance(layer, keras.Sequential):
        return _is_graph_model(layer) and all(map(_is_layer_row_wise, layer.layers))
    if _is_graph_model(layer):
        return all(map(_is_layer_row_wise, layer.operations))
    if type(layer) not in _LAYERS:
        return False
    # A recurrent layer advances its dropout seed for each batch, even in inference.
    if isinstance(layer, layers.RNN) and (
        layer.stateful or layer.dropout or layer.recurrent_dropout
    ):
        return False
    activations = [getattr(layer, name, None) for name in ("activation", "recurrent_activation")]
    are_built_in = all(map(is_defined_in_keras, filter(None, activations)))
    return are_built_in and _excludes_batch_axis(getattr(layer, "axis", -1))


def _excludes_batch_axis(axes: Any) -> bool:
    return all(axis is not None and (axis == -1 or axis > 0) for axis in keras.tree.flatten(axes))
