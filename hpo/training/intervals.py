"""The sampling error of a score."""

import contextlib
import math

import numpy as np

from hpo.data.dataset import Array
from hpo.metrics import Metric, is_maximized
from hpo.training.scores import Scorer, compute_score

_Z_95 = 1.96
_RESAMPLE_COUNT = 100
_MAX_RESAMPLE_SIZE = 5_000


def compute_confidence_interval(
    metric: Metric | Scorer, y: Array, predictions: Array, weights: Array | None = None
) -> tuple[float, float] | None:
    """The 95% interval of the score on the population that the rows were drawn from."""
    score, row_count = compute_score(metric, y, predictions, weights), len(y)
    if metric == "accuracy" and y.ndim == 1 and weights is None:
        return compute_wilson_interval(score, row_count)
    # The bootstrap, on a bounded number of rows and scaled to all of them.
    size = min(row_count, _MAX_RESAMPLE_SIZE)
    scores = []
    for rows in np.random.default_rng(0).integers(row_count, size=(_RESAMPLE_COUNT, size)):
        with contextlib.suppress(ValueError, ZeroDivisionError):  # it lacks a class or any weight
            sample_weights = None if weights is None else weights[rows]
            scores.append(compute_score(metric, y[rows], predictions[rows], sample_weights))
    if not (scores := list(filter(math.isfinite, scores))):
        return None
    margin = _Z_95 * float(np.std(scores)) * math.sqrt(size / row_count)
    if not isinstance(metric, str):
        return score - margin, score + margin
    lowest, highest = (
        -math.inf if metric == "r2" else 0.0,
        1.0 if is_maximized(metric) else math.inf,
    )
    return max(lowest, score - margin), min(highest, score + margin)


def compute_wilson_interval(share: float, row_count: float) -> tuple[float, float]:
    """The 95% interval of a proportion, which also holds near 0% and 100%."""
    ratio = _Z_95**2 / row_count
    center = (share + ratio / 2) / (1 + ratio)
    margin = math.sqrt(ratio * share * (1 - share) + ratio**2 / 4) / (1 + ratio)
    return center - margin, center + margin
