"""The validation score of a linear model with an L2 penalty: logistic, ridge or quantile.

It runs before every search, so it uses NumPy alone and a bounded sample of the training rows.
"""

import math

import numpy as np
from threadpoolctl import threadpool_limits

from hpo.data.dataset import Dataset
from hpo.metrics import Metric, get_quantile
from hpo.training.decisions import choose_decision_weights
from hpo.training.linear_model import LinearProblem, is_affordable
from hpo.training.scores import Scorer, apply_decision_weights, compute_score


def compute_linear_baseline(metric: Metric | Scorer, data: Dataset) -> float | None:
    """None for images, sequences, and data that is too wide to fit at little cost."""
    schema = data.schema
    if not (schema.has_flat_inputs and is_affordable(data.x[0].size, schema.outputs)):
        return None
    level = get_quantile(metric) if isinstance(metric, str) else None
    # The workers are starting on the other cores.
    with threadpool_limits(1), np.errstate(all="ignore"):
        problems = (LinearProblem(data, fold, level) for fold in data.folds)
        problem = next(problems)
        penalty, coefficients = problem.choose_penalty()
        outputs = [problem.predict_validation_rows(coefficients)]
        # The first fold's solution has seen the other folds' validation rows, so it is no start.
        outputs += [other.predict_validation_rows(other.fit_model(penalty)) for other in problems]
    predictions, rows = np.concatenate(outputs), data.validation_rows
    y, weights = data.y[rows], data.get_weights(rows)
    if schema.classes:
        factors = choose_decision_weights(metric, y, predictions, weights)
        predictions = apply_decision_weights(predictions, factors)
    score = compute_score(metric, y, predictions, weights)
    return score if math.isfinite(score) else None
