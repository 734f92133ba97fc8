"""The scores that a study can optimize."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, WithJsonSchema

_CLASSIFICATION_METRICS = (
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "roc_auc",
    "average_precision",
    "log_loss",
)
_REGRESSION_METRICS = ("rmse", "mae", "r2")
_QUANTILE_PATTERN = r"^quantile_loss_(0\.[0-9]{0,8}[1-9])$"
# Any level is valid. Listings and forms show these.
_LISTED_METRICS = (
    *_CLASSIFICATION_METRICS,
    *_REGRESSION_METRICS,
    *(f"quantile_loss_{level}" for level in (0.1, 0.5, 0.9)),
)


def _validate_metric(name: str) -> str:
    name = name.rstrip("0") if name.startswith("quantile_loss_0.") else name
    if name not in _LISTED_METRICS and not re.fullmatch(_QUANTILE_PATTERN, name):
        raise ValueError(
            f"should be {', '.join(_CLASSIFICATION_METRICS + _REGRESSION_METRICS)}, or "
            "quantile_loss_LEVEL with a level between 0 and 1 (quantile_loss_0.9)"
        )
    return name


def _validate_study_metric(name: str) -> str:
    return name if name == "value" else _validate_metric(name)


def _describe_names(*names: str) -> WithJsonSchema:
    listed = {"type": "string", "enum": list(names)}
    return WithJsonSchema({"anyOf": [listed, {"type": "string", "pattern": _QUANTILE_PATTERN}]})


# The metrics of hpo's own training.
Metric = Annotated[str, AfterValidator(_validate_metric), _describe_names(*_LISTED_METRICS)]
# "value" is what a user's objective or metric function returns, of any sign, scale and direction.
StudyMetric = Annotated[
    str, AfterValidator(_validate_study_metric), _describe_names(*_LISTED_METRICS, "value")
]
Direction = Literal["minimize", "maximize"]


def get_quantile(metric: StudyMetric | None) -> float | None:
    """The level of the target's quantile that minimizes `metric`, if a quantile does."""
    if match := re.fullmatch(_QUANTILE_PATTERN, metric or ""):
        return float(match[1])
    return 0.5 if metric == "mae" else None


def is_regression_metric(metric: Metric) -> bool:
    return metric in _REGRESSION_METRICS or get_quantile(metric) is not None


def is_maximized(metric: Metric) -> bool:
    return metric not in ("log_loss", "rmse") and get_quantile(metric) is None


def get_direction(metric: Metric) -> Direction:
    return "maximize" if is_maximized(metric) else "minimize"


def score_to_loss(metric: Metric, score: float) -> float:
    """The distance from a perfect score: lower is better under every metric."""
    return 1 - score if is_maximized(metric) else score


def orient_score(direction: Direction, score: float) -> float:
    """`score` with the sign under which lower is better."""
    return -score if direction == "maximize" else score


def format_score(metric: StudyMetric, score: float | None) -> str:
    if score is None:
        return "-"
    if metric == "value":
        return f"{score:.8g}"
    if 999.95 <= abs(score) < 1e15:
        return f"{score:,.0f}"
    return f"{score:.2%}" if metric.endswith("accuracy") else f"{score:#.4g}"


def format_scores(metric: StudyMetric, scores: Sequence[float] | float | None) -> str:
    """One score, or one for each objective."""
    if not isinstance(scores, Sequence):
        return format_score(metric, scores)
    return ", ".join(format_score(metric, score) for score in scores) or "-"
