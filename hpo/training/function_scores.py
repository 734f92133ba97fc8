"""Calling a metric function of the user's with labels and predictions."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from hpo.data.dataset import Array
from hpo.schema import Schema

# What its second argument is: the model's outputs, the second class's probability, or labels.
type PredictionForm = Literal["outputs", "positive", "labels"]


def call_metric_function(
    function: Callable[..., Any],
    form: PredictionForm,
    schema: Schema,
    y: Array,
    predictions: Array,
    weights: Array | None,
) -> float:
    """A `Scorer`, once the first three arguments are bound. A value for each row is averaged."""
    if form == "positive":
        predictions = predictions[:, 1]
    elif not schema.has_exclusive_classes:
        is_thresholded = form == "labels"
        predictions = (predictions > 0.5).astype(y.dtype) if is_thresholded else predictions
        predictions = predictions.reshape(y.shape)
    elif form == "labels":
        classes = np.array(schema.classes)
        y, predictions = classes[y], classes[predictions.argmax(1)]
    if hasattr(function, "reset_state"):  # a Keras metric accumulates over its calls
        function.reset_state()
    takes_weights = (
        weights is not None and "sample_weight" in inspect.signature(function).parameters
    )
    options = {"sample_weight": weights} if takes_weights else {}
    values = np.asarray(function(y, predictions.copy(), **options), np.float64)
    return float(np.average(values, weights=weights if values.shape == (len(y),) else None))
