"""Score axes, and the ticks of logarithmic axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from hpo.metrics import Direction, Metric, is_maximized, orient_score, score_to_loss

Figure = dict[str, Any]
NUMBER_FORMAT = ",.10~g"  # of ticks, in d3's syntax: 25,000 and not 25k or 2.5e+4


class ScoreAxis(Protocol):
    """A higher score always has a higher coordinate."""

    def transform_score(self, score: float | None) -> float | None:
        """Return the coordinate of `score`, or None unless it is finite."""

    def build_ticks(self) -> Figure: ...

    def build_layout(self, title: str = "") -> Figure: ...


def is_finite(score: float | None) -> bool:
    return score is not None and math.isfinite(score)


def _list_finite(scores: Iterable[float | None]) -> list[float]:
    return [score for score in scores if score is not None and math.isfinite(score)]


class MetricAxis:
    """For a built-in metric: the loss on a log scale, if the scores differ widely.

    On a linear scale, one trial at 60% would make those between 98% and 99% indistinguishable.
    """

    def __init__(self, metric: Metric, scores: Iterable[float | None]) -> None:
        self._metric = metric
        self._sign = -1 if is_maximized(metric) else 1
        losses = [score_to_loss(metric, score) for score in _list_finite(scores)]
        self._high = max(losses, default=1.0)
        self._low = min((loss for loss in losses if loss > 0), default=1.0)
        self._floor = self._low / 2  # where a perfect score is drawn
        self._has_perfect_score = any(loss <= 0 for loss in losses)
        self._is_log_scale = self._high > 4 * self._low

    def transform_score(self, score: float | None) -> float | None:
        if score is None or not math.isfinite(score):
            return None
        if not self._is_log_scale:
            return score
        loss = max(score_to_loss(self._metric, score), self._floor)
        return round(self._sign * math.log10(loss), 5)

    def build_ticks(self) -> Figure:
        percent = self._metric.endswith("accuracy")
        if not self._is_log_scale:
            return {"tickformat": ".2~%" if percent else NUMBER_FORMAT}
        losses = list_log_ticks(self._low * 0.8, self._high * 1.2) + [0.0] * self._has_perfect_score
        # `score_to_loss` is its own inverse.
        scores = [score_to_loss(self._metric, loss) for loss in losses]
        return {
            "tickvals": [self.transform_score(score) for score in scores],
            "ticktext": [
                f"{score * 100:.6g}%" if percent else f"{score:,.10g}" for score in scores
            ],
        }

    def build_layout(self, title: str = "") -> Figure:
        layout = self.build_ticks() | {"title": {"text": title}}
        is_single_score = self._high <= self._low and not (self._has_perfect_score and self._high)
        if is_single_score and self._sign < 0:
            # plotly's default range would be 100 percentage points each way.
            layout["range"] = [0.98 - self._high, 1.02 - self._high]
        return layout


class ValueAxis:
    """For an objective's values, which have any sign and scale and no known optimum.

    It is linear, unless the magnitude of bad values would hide the differences between good ones.
    Then it is logarithmic or, if the values include or cross zero, symmetric-logarithmic.
    """

    def __init__(self, direction: Direction, scores: Iterable[float | None]) -> None:
        self._direction = direction
        losses = [orient_score(direction, score) for score in _list_finite(scores)]
        self._best, self._worst = min(losses, default=0.0), max(losses, default=0.0)
        self._unit = abs(self._best) or min((loss for loss in losses if loss), default=1.0)
        self._is_log_scale = self._worst > 20 * self._unit

    def transform_score(self, score: float | None) -> float | None:
        if score is None or not math.isfinite(score):
            return None
        if not self._is_log_scale:
            return score
        magnitude = abs(score) + (self._unit if self._best <= 0 else 0.0)
        decades = math.log10(magnitude) - math.log10(self._unit)
        return round(decades if score >= 0 else -decades, 5)

    def build_ticks(self) -> Figure:
        if not self._is_log_scale:
            return {"tickformat": NUMBER_FORMAT}
        losses = list_log_ticks(self._unit, self._worst)
        if self._best <= 0:
            losses = [float(f"{self._best:.2g}")] * (self._best < 0) + [0.0] + losses
        scores = [orient_score(self._direction, loss) or 0.0 for loss in losses]
        return {
            "tickvals": [self.transform_score(score) for score in scores],
            "ticktext": [f"{score:,.10g}" for score in scores],
        }

    def build_layout(self, title: str = "") -> Figure:
        return self.build_ticks() | {"title": {"text": title}}


def list_log_ticks(low: float, high: float) -> list[float]:
    """List round tick values between `low` and `high` for a log scale."""
    decades = math.log10(high) - math.log10(low)
    mantissas = (1, 1.5, 2, 3, 5, 7) if decades < 1.25 else (1, 2, 5) if decades < 3 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = (
        float(f"{mantissa}e{power}")
        for power in powers[:: 1 + int(decades / 8)]
        for mantissa in mantissas
    )
    return [number for number in numbers if low <= number <= high]


def build_log_axis(
    values: Sequence[float], tick_format: str = NUMBER_FORMAT, max_ticks: int = 6
) -> Figure:
    if not values or min(values) <= 0 or max(values) < 3 * min(values):
        return {"tickformat": tick_format}
    ticks = list_log_ticks(min(values) * 0.9, max(values) * 1.1)
    return {
        "type": "log",
        "tickvals": ticks[:: 1 + len(ticks) // (max_ticks + 1)],
        "tickformat": tick_format,
    }
