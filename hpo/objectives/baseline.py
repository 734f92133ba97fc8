"""The score of the best constant answer, which a model has to beat."""

import numpy as np

from hpo.data.dataset import Array
from hpo.metrics import Metric, get_quantile, is_regression_metric
from hpo.training.scores import compute_score


def compute_baseline(metric: Metric, y: Array, weights: Array | None = None) -> float:
    """`y` holds the validation rows of `Dataset.y`."""
    if level := get_quantile(metric):
        columns = y.reshape(len(y), -1)
        quantiles = np.quantile(columns, level, 0, method="inverted_cdf", weights=weights)
        return compute_score(metric, y, np.broadcast_to(quantiles, columns.shape), weights)
    has_indices = not is_regression_metric(metric) and y.ndim == 1
    predictions = create_constant_predictions(y, weights, int(y.max()) + 1 if has_indices else None)
    if metric == "macro_f1" and not has_indices:
        predictions = np.ones_like(predictions)  # a label that is never predicted scores 0
    return compute_score(metric, y, predictions, weights)


def create_constant_predictions(y: Array, weights: Array | None, class_count: int | None) -> Array:
    """In each row, the frequencies of `class_count` exclusive classes, or else the mean of `y`."""
    if class_count:
        counts = np.bincount(y, weights, class_count)
        row = counts / counts.sum()
    else:
        row = np.average(y.reshape(len(y), -1), 0, weights)
    return np.broadcast_to(row, (len(y), len(row)))
