"""A metric that the user passes to `hpo.run` as a function."""

import contextlib
import functools
import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.errors import UsageError
from hpo.metrics import Direction
from hpo.objectives.baseline import create_constant_predictions
from hpo.objectives.linear_baseline import compute_linear_baseline
from hpo.schema import Schema
from hpo.training.function_scores import PredictionForm, call_metric_function
from hpo.user_code.snapshot import UserCode

_SCORE_ARGUMENTS = ("y_score", "y_prob", "y_proba")  # as scikit-learn names them


@dataclass(frozen=True)
class MetricFunction:
    function: Callable[..., Any]
    code: UserCode  # for the workers
    direction: Direction | None  # None to infer it


@dataclass(frozen=True)
class ResolvedMetric:
    code: UserCode
    form: PredictionForm
    direction: Direction
    baseline: float | None
    linear_baseline: float | None


def resolve_metric_function(metric: MetricFunction, data: Dataset) -> ResolvedMetric:
    """Calls the function on right and wrong predictions, to find its arguments and direction."""
    schema, rows, name = data.schema, data.validation_rows, metric.code.function
    y, weights = data.y[rows], data.get_weights(rows)
    right = _create_right_predictions(y, schema)
    wrong = np.random.default_rng(0).permutation(right)
    class_count = schema.outputs if schema.has_exclusive_classes else None
    constant = create_constant_predictions(y, weights, class_count)

    def compute_score(form: PredictionForm, predictions: Array) -> float:
        with warnings.catch_warnings(action="ignore"):
            return call_metric_function(metric.function, form, schema, y, predictions, weights)

    gains, errors = {}, []
    for form in _list_forms(metric.function, schema):
        try:
            gains[form] = compute_score(form, right) - compute_score(form, wrong)
        except Exception as error:
            errors.append(error)
    if not gains:
        raise UsageError(
            f"The metric {name} should take (y_true, y_pred) and return a number, but raised "
            f"{type(errors[0]).__name__}: {errors[0]}"
        ) from errors[0]
    # A function of labels, such as `y_true == y_pred`, accepts probabilities but cannot rank them.
    ranking_forms = [form for form, gain in gains.items() if abs(gain) > 0]
    if not (ranking_forms or metric.direction):
        raise UsageError(
            f"The metric {name} does not rank right predictions above or below shuffled ones: "
            'give direction="maximize" or "minimize".'
        )
    form = next(iter(ranking_forms or gains))
    direction = metric.direction or ("maximize" if gains[form] > 0 else "minimize")
    constants = [constant]
    if form == "labels" and class_count == 2:  # under unequal costs, the rarer class may be best
        constants.append(constant[:, ::-1])
    scorer = functools.partial(call_metric_function, metric.function, form, schema)
    baseline, linear_baseline = math.nan, None
    with contextlib.suppress(Exception):  # such as a correlation, which is undefined
        choose_best = max if direction == "maximize" else min
        baseline = choose_best(compute_score(form, predictions) for predictions in constants)
    # It may fail on the linear model's predictions alone, as a logarithm does on negative ones.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        linear_baseline = compute_linear_baseline(scorer, data)
    return ResolvedMetric(
        metric.code, form, direction, baseline if math.isfinite(baseline) else None, linear_baseline
    )


def _list_forms(function: Callable[..., Any], schema: Schema) -> list[PredictionForm]:
    if not schema.classes:
        return ["outputs"]
    is_binary = schema.has_exclusive_classes and schema.outputs == 2
    if is_binary and inspect.signature(function).parameters.keys() & _SCORE_ARGUMENTS:
        return ["positive", "outputs"]
    return ["outputs", "positive", "labels"] if is_binary else ["outputs", "labels"]


def _create_right_predictions(y: Array, schema: Schema) -> Array:
    """Probabilities stay inside (0, 1), so that their logarithms are finite."""
    if not schema.classes:
        return y.reshape(len(y), -1)
    if schema.is_multi_label:
        return np.where(y, np.float32(0.99), np.float32(0.01))
    predictions = np.full((len(y), schema.outputs), 0.01 / (schema.outputs - 1), np.float32)
    predictions[np.arange(len(y)), y] = 0.99
    return predictions
