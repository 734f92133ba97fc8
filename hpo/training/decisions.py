"""The rule from calibrated probabilities to labels that serves a study's metric best.

The rule that scores best on the validation labels overfits a few rows. So rules are compared by
their expected score if the probabilities are right, and the labels overrule that choice only
where they contradict the probabilities.
"""

import contextlib
import warnings

import numpy as np

from hpo.data.dataset import Array
from hpo.training.scores import Scorer, sum_above_thresholds

# Under every other metric, the most probable class is optimal or no label is scored.
_DECISION_METRICS = ("balanced_accuracy", "macro_f1", "average_precision")
_MIN_STANDARD_SCORE = 3  # of the evidence that overrules the probabilities
_THRESHOLD_GRID = 1 / (1 + np.exp(np.linspace(4, -4, 17)))
_PART_COUNT = 5  # of the rows, to estimate the noise in a function's gain
_MAX_PROBABILITIES = 200_000  # of several classes; larger validation sets are subsampled


def choose_decision_weights(
    metric: str | Scorer, y: Array, probabilities: Array, sample_weights: Array | None
) -> Array | None:
    """The factors for `apply_decision_weights`, or None for the most probable class.

    `average_precision` takes the point of its curve with the best F1.
    """
    if not isinstance(metric, str) and y.ndim == 1 and probabilities.shape[1] == 2:
        # A function of the user's may be undefined on some of the rows or thresholds.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            return _search_function_weights(metric, y, probabilities, sample_weights)
    if metric not in _DECISION_METRICS:
        return None
    weights = np.ones(len(y)) if sample_weights is None else sample_weights.astype(np.float64)
    if y.ndim == 2:
        criterion = "balanced_accuracy" if metric == "balanced_accuracy" else "f1"
        columns = zip(y.T, probabilities.T, strict=True)
        return np.array([0.5 / _choose_threshold(criterion, *pair, weights) for pair in columns])
    if probabilities.shape[1] > 2:
        return _choose_class_factors(str(metric), probabilities, weights)
    criterion = "f1" if metric == "average_precision" else str(metric)
    return _convert_threshold(_choose_threshold(criterion, y, probabilities[:, 1], weights))


def _convert_threshold(threshold: float) -> Array:
    """Weights of two classes, under which the larger product is also the one above 0.5."""
    return np.array([0.5 / (1 - threshold), 0.5 / threshold])


def _search_function_weights(
    scorer: Scorer, y: Array, probabilities: Array, weights: Array | None
) -> Array | None:
    """For a function of labels, the best threshold of a grid if it consistently beats 0.5."""

    def score_values(values: Array, rows: Array | slice = slice(None)) -> float:
        return scorer(y[rows], values[rows], None if weights is None else weights[rows])

    def score_threshold(threshold: float, rows: Array | slice = slice(None)) -> float:
        return sign * score_values(probabilities * _convert_threshold(threshold), rows)

    encoding = np.array([[0.51, 0.49], [0.49, 0.51]])
    if score_values(probabilities) != score_values(encoding[probabilities.argmax(1)]):
        return None  # it reads the probabilities
    sign = float(np.sign(score_values(encoding[y]) - score_values(encoding[1 - y])))
    scores = np.pad([score_threshold(threshold) for threshold in _THRESHOLD_GRID], 1, "edge")
    threshold = _THRESHOLD_GRID[np.convolve(scores, [1, 2, 1], "valid").argmax()]
    stratified_rows = np.argsort(y, kind="stable")
    parts = (stratified_rows[start::_PART_COUNT] for start in range(_PART_COUNT))
    gains = [score_threshold(threshold, rows) - score_threshold(0.5, rows) for rows in parts]
    is_significant = np.mean(gains) > 2 * np.std(gains, ddof=1) / _PART_COUNT**0.5
    return _convert_threshold(threshold) if is_significant else None


def _choose_threshold(criterion: str, y: Array, probabilities: Array, weights: Array) -> float:
    """The probability above which a row is positive. It lies midway between two rows'."""
    variances = weights**2 * probabilities * (1 - probabilities)
    levels, predicted, expected, observed, variance = sum_above_thresholds(
        probabilities, weights, weights * probabilities, weights * y, variances
    )
    if not 0 < observed[-1] < predicted[-1]:
        return 0.5
    index, empirical_index = (
        _score_thresholds(criterion, correct, predicted).argmax()
        for correct in (expected, observed)
    )
    # Of the rows that the two thresholds label differently: the positives beyond the expected.
    excess = (observed - expected)[empirical_index] - (observed - expected)[index]
    spread = np.sqrt(abs(variance[empirical_index] - variance[index]) + np.mean(weights**2))
    if abs(excess) > _MIN_STANDARD_SCORE * spread:
        index = empirical_index
    midpoint = np.r_[levels, 0][index : index + 2].mean(dtype=np.float64)
    return float(np.clip(midpoint, 1e-9, 1 - 1e-9))


def _score_thresholds(criterion: str, correct: Array, predicted: Array) -> Array:
    """A multiple of `criterion`, from the true and the predicted positives of each threshold."""
    positives = max(correct[-1], 1e-12)
    negatives = max(predicted[-1] - positives, 1e-12)
    true_negatives = negatives - (predicted - correct)
    if criterion == "balanced_accuracy":
        return np.asarray(correct / positives + true_negatives / negatives)
    scores = correct / (positives + predicted)
    if criterion == "macro_f1":
        scores += true_negatives / (negatives + predicted[-1] - predicted)
    return np.asarray(scores)


def _choose_class_factors(metric: str, probabilities: Array, weights: Array) -> Array:
    """A power of the classes' inverse frequencies. For balanced accuracy, the first is optimal."""
    class_count = probabilities.shape[1]
    frequencies = (weights @ probabilities + weights.mean()) / weights.sum()
    ratios = np.asarray(frequencies.min() / frequencies)
    if metric == "balanced_accuracy":
        return ratios
    rows = np.random.default_rng(0).permutation(len(weights))
    rows = rows[: max(1000, _MAX_PROBABILITIES // class_count)]
    probabilities, weights = probabilities[rows], weights[rows]
    actual = weights @ probabilities

    def compute_expected_f1(factors: Array) -> float:
        labels = (probabilities * factors).argmax(1)
        correct = weights * probabilities[np.arange(len(rows)), labels]
        totals = actual + np.bincount(labels, weights, class_count)
        return float(np.mean(np.bincount(labels, correct, class_count) / np.maximum(totals, 1e-12)))

    return max((ratios**power for power in np.linspace(0, 1, 9)), key=compute_expected_f1)
