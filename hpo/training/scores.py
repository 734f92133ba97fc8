"""Metrics of predictions: a column for each class, or for each target."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpo.data.dataset import Array

type Scorer = Callable[[Array, Array, Array | None], float]  # of labels, predictions and weights


def apply_decision_weights(probabilities: Array, weights: Array | Sequence[float] | None) -> Array:
    """Values whose argmax is the predicted class. An independent label applies above 0.5."""
    return probabilities if weights is None else probabilities * np.asarray(weights)


def _compute_accuracy(y: Array, predictions: Array, weights: Array | None) -> float:
    return float(np.average(predictions.argmax(1) == y, weights=weights))


def _count_by_class(y: Array, predictions: Array, weights: Array | None) -> list[Array]:
    """The true positives, the actual rows and the predicted rows of each class."""
    labels, class_count = predictions.argmax(1), predictions.shape[1]
    weights = np.ones(len(y)) if weights is None else weights
    pairs = ((y, weights * (labels == y)), (y, weights), (labels, weights))
    return [np.bincount(values, counts, class_count) for values, counts in pairs]


def _compute_balanced_accuracy(y: Array, predictions: Array, weights: Array | None) -> float:
    correct, actual, _ = _count_by_class(y, predictions, weights)
    return float(np.mean(correct[actual > 0] / actual[actual > 0]))


def _compute_macro_f1(y: Array, predictions: Array, weights: Array | None) -> float:
    correct, actual, predicted = _count_by_class(y, predictions, weights)
    is_present = actual + predicted > 0
    return float(np.mean(2 * correct[is_present] / (actual + predicted)[is_present]))


def _compute_positive_f1(y: Array, predictions: Array, weights: Array | None) -> float:
    _, correct, _, actual, _, predicted = np.ravel(_count_by_class(y, predictions, weights))
    return float(2 * correct / (actual + predicted)) if correct else 0.0


def _compute_roc_auc(y: Array, predictions: Array, weights: Array | None) -> float:
    """One-vs-rest, averaged over the classes; with two classes, the second is the positive one."""
    weights = np.ones(len(y)) if weights is None else weights.astype(np.float64)
    areas = []
    for label in np.unique(y[weights > 0])[1 if predictions.shape[1] == 2 else 0 :]:
        is_positive = y == label
        negatives, positives = predictions[~is_positive, label], predictions[is_positive, label]
        order = np.argsort(negatives)
        totals = np.r_[0, np.cumsum(weights[~is_positive][order])]
        below = totals[np.searchsorted(negatives[order], positives, "left")]
        up_to = totals[np.searchsorted(negatives[order], positives, "right")]
        mean_rank = np.average(below + up_to, weights=weights[is_positive]) / 2
        areas.append(mean_rank / totals[-1] if totals[-1] else 0.5)
    return float(np.mean(areas)) if areas else 0.5


def sum_above_thresholds(scores: Array, *values: Array) -> list[Array]:
    """The distinct `scores` in descending order, then each of `values` summed down to each."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    sums = (np.cumsum(column[order], dtype=np.float64)[ends] for column in values)
    return [scores[order][ends], *sums]


def compute_precision_recall(
    is_positive: Array, scores: Array, weights: Array | None
) -> tuple[Array, Array, Array]:
    """At each distinct score as the threshold: that score, the precision and the recall."""
    weights = np.ones(len(scores)) if weights is None else weights
    thresholds, correct, predicted = sum_above_thresholds(scores, weights * is_positive, weights)
    return thresholds, correct / np.where(predicted, predicted, 1), correct / (correct[-1] or 1)


def _compute_average_precision(y: Array, predictions: Array, weights: Array | None) -> float:
    """One-vs-rest, averaged over the classes; with two classes, the second is the positive one."""
    areas = []
    for label in [1] if predictions.shape[1] == 2 else np.unique(y):
        _, precision, recall = compute_precision_recall(y == label, predictions[:, label], weights)
        areas.append(np.diff(recall, prepend=0) @ precision)
    return float(np.mean(areas))


def _compute_log_loss(y: Array, predictions: Array, weights: Array | None) -> float:
    logarithms = np.log(np.maximum(predictions[np.arange(len(y)), y], 1e-7))
    return float(-np.average(logarithms, weights=weights))


def _compute_regression_score(
    metric: str, y: Array, predictions: Array, weights: Array | None
) -> float:
    """`rmse` pools the targets. Every other metric is the mean of the targets' values."""
    y = y.reshape(predictions.shape).astype(np.float64, copy=False)
    errors = predictions - y
    if metric == "rmse":
        return math.sqrt(np.average((errors**2).mean(1), weights=weights))
    if metric == "mae":
        return float(np.average(np.abs(errors).mean(1), weights=weights))
    if metric == "r2":
        residual = np.average(errors**2, 0, weights)
        variance = np.average((np.average(y, 0, weights) - y) ** 2, 0, weights)
        # As in scikit-learn, a constant target scores 1 if it is predicted exactly, and else 0.
        ratios = np.divide(residual, variance, out=np.sign(residual), where=variance > 0)
        return float(1 - ratios.mean())
    level = float(metric.removeprefix("quantile_loss_"))
    return float(np.average((errors * ((errors > 0) - level)).mean(1), weights=weights))


_CLASS_SCORERS: dict[str, Scorer] = {
    "accuracy": _compute_accuracy,
    "balanced_accuracy": _compute_balanced_accuracy,
    "macro_f1": _compute_macro_f1,
    "roc_auc": _compute_roc_auc,
    "average_precision": _compute_average_precision,
    "log_loss": _compute_log_loss,
}


def compute_score(
    metric: str | Scorer, y: Array, predictions: Array, weights: Array | None = None
) -> float:
    """For multi-label `y`, a named metric is the mean over the labels of its two-class value."""
    if not isinstance(metric, str):
        return metric(y, predictions, weights)
    if metric not in _CLASS_SCORERS:
        return _compute_regression_score(metric, y, predictions, weights)
    if y.ndim == 1:
        return _CLASS_SCORERS[metric](y, predictions, weights)
    scorer = _compute_positive_f1 if metric == "macro_f1" else _CLASS_SCORERS[metric]
    scores = [
        scorer(labels, np.column_stack([1 - column, column]), weights)
        for labels, column in zip(y.T, predictions.T, strict=True)
    ]
    return float(np.mean(scores))
