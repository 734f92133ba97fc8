"""The training loss, equal to what `model.fit` minimizes for the same settings."""

from typing import Any, Literal

import numpy as np

from hpo.data.dataset import Array
from hpo.schema import Schema
from hpo.space.parameters import Training
from hpo.training.calibration import compute_log_softmax

type Loss = Literal["squared_error", "quantile", "binary_cross_entropy", "cross_entropy", "mse"]


def list_losses(schema: Schema) -> tuple[Loss, ...]:
    """Those that `choose_loss` can return for this data."""
    if schema.task == "regression":
        return "squared_error", "quantile"
    return ("binary_cross_entropy",) if schema.is_multi_label else ("cross_entropy", "mse")


def choose_loss(params: Training, schema: Schema) -> Loss:
    if schema.task == "regression":
        return "quantile" if params.target_quantile else "squared_error"
    return "binary_cross_entropy" if schema.is_multi_label else params.loss


def get_one_hot_values(params: Training, class_count: int) -> tuple[float, float]:
    """The target of a row's own class, and that of each other class."""
    off_value = params.label_smoothing / class_count if params.loss == "cross_entropy" else 0.0
    return 1 - off_value * (class_count - 1), off_value


def get_quantile_slope(params: Training) -> float:
    """The quantile loss is `abs(error) + slope * error`, which for the median is the MAE."""
    return 1 - 2 * (params.target_quantile or 0.5)


def compute_row_losses(params: Training, schema: Schema, y: Array, outputs: Array) -> Array:
    """The loss of each row, given its logits or its prediction in the target's unit."""
    loss = choose_loss(params, schema)
    if schema.task == "regression":
        errors = outputs - y.reshape(outputs.shape)
        if loss == "quantile":
            return np.asarray((np.abs(errors) + get_quantile_slope(params) * errors).mean(1))
        return np.asarray((errors**2).mean(1))
    if loss == "binary_cross_entropy":
        return np.asarray((np.logaddexp(0, outputs) - y * outputs).mean(1))
    log_probabilities = compute_log_softmax(np.asfortranarray(outputs))
    of_label = log_probabilities[np.arange(len(y)), y]
    if loss == "mse":
        squares = np.exp(2 * log_probabilities).sum(1)
        return np.asarray((squares - 2 * np.exp(of_label) + 1) / schema.outputs)
    smoothing = params.label_smoothing
    return np.asarray((smoothing - 1) * of_label - smoothing * log_probabilities.mean(1))


def compute_output_gradient(
    ops: Any, loss: Loss, outputs: Any, targets: Any, quantile_slope: Any
) -> Any:
    """The gradient of each row's loss with respect to the network's outputs.

    Training never needs the loss itself, and on a small model computing it is a fifth of a step.
    `ops` has the back end's `sigmoid`, `sign`, `softmax` and `sum`.
    """
    output_count = outputs.shape[-1]
    if loss == "squared_error":
        return 2 / output_count * (outputs - targets)
    if loss == "quantile":
        return (ops.sign(outputs - targets) + quantile_slope) / output_count
    if loss == "binary_cross_entropy":
        return (ops.sigmoid(outputs) - targets) / output_count
    probabilities = ops.softmax(outputs)
    if loss == "cross_entropy":
        return probabilities - targets
    gradient = probabilities * (probabilities - targets) * (2 / output_count)
    return gradient - probabilities * ops.sum(gradient, axis=1, keepdims=True)
