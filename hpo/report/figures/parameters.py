"""Figures of the parameters: slices and parallel coordinates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo.formatting import format_value
from hpo.metrics import format_score
from hpo.report.data import ReportData
from hpo.report.figures.axes import NUMBER_FORMAT, Figure, build_log_axis, list_log_ticks
from hpo.report.figures.common import (
    BLUE,
    GREY,
    ORANGE,
    ScoreSeries,
    create_panel,
    format_tick_label,
    select_evenly,
)
from hpo.space.domains import is_number
from hpo.store.records import Trial

MAX_LINES = 150  # in a large study: of the best trials, and of the others


class _ParameterScale:
    """The axis of one parameter: categorical, linear or logarithmic."""

    def __init__(self, report: ReportData, name: str) -> None:
        self.name = name
        all_values = (trial.params[name] for trial in report.trials if name in trial.params)
        self.values: list[Any] = list({repr(value): value for value in all_values}.values())
        self.values.sort(
            key=lambda value: (0, value) if is_number(value) else (1, format_value(value))
        )
        positions = {repr(value): index for index, value in enumerate(self.values)}
        self.positions = positions if report.scales[name] == "categorical" else None
        self.log = report.scales[name] == "log"
        is_integer = all(isinstance(value, int) for value in self.values)
        self._has_few_integers = is_integer and len(self.values) <= 6

    def get_coordinate(self, trial: Trial) -> Any:
        if self.name not in trial.params:
            return None
        value = trial.params[self.name]
        return value if self.positions is None else self.positions[repr(value)]

    def get_jittered_coordinate(self, trial: Trial) -> Any:
        """Return the coordinate, with jitter on a categorical axis to separate the points."""
        if (coordinate := self.get_coordinate(trial)) is None or self.positions is None:
            return coordinate
        return round(coordinate + (trial.number * 0.618 % 1 - 0.5) * 0.4, 2)

    def build_ticks(self) -> dict[float, str]:
        if self.positions is not None:
            return {index: format_value(value) for index, value in enumerate(self.values)}
        low, high = self.values[0], self.values[-1]
        if self.log:
            ticks = list_log_ticks(low, high) if high > 3 * low else [low, high]
        elif self._has_few_integers or low == high:
            ticks = self.values
        else:
            step = list_log_ticks((high - low) / 6, (high - low) * 10)[0]
            ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return {tick: f"{tick:g}" for tick in ticks}

    def build_layout(self) -> Figure:
        if self.positions is not None:
            ticks, extent = self.build_ticks(), [-0.5, len(self.values) - 0.5]
            labels = list(map(format_tick_label, ticks.values()))
            return {"tickvals": list(ticks), "ticktext": labels, "range": extent}
        if self.log:
            return build_log_axis(self.values, max_ticks=4)
        return {"tickformat": NUMBER_FORMAT} | (
            {"tickvals": self.values} if self._has_few_integers else {}
        )


def plot_slices(series: ScoreSeries, names: Sequence[str]) -> dict[str, Figure]:
    """Plot the score against each parameter, on one score axis."""
    coordinates = [y for y in map(series.get_coordinate, series.scored) if y is not None]
    yaxis = series.axis.build_layout() | {"autorangeoptions": {"include": _pad_range(coordinates)}}
    panels = {}
    for name in names:
        scale = _ParameterScale(series.report, name)
        xaxis = scale.build_layout()
        traces = series.build_traces(scale.get_jittered_coordinate, xaxis)
        panels[name] = create_panel(traces, xaxis=xaxis, yaxis=yaxis)
    return panels


def _pad_range(values: Sequence[float]) -> list[float]:
    padding = max(values) / 10 - min(values) / 10
    return [min(values) - padding, max(values) + padding]


def build_parallel_coordinates(
    all_series: Sequence[ScoreSeries], names: Sequence[str]
) -> dict[str, Any] | None:
    """Return the data of parallel.js: a line per trial with finite scores, the best one last.

    An inactive parameter is at the tick `unused`.
    """
    report = all_series[0].report
    scored = set.intersection(*(set(series.scored) for series in all_series))
    best = report.front or report.complete[: 1 + min(len(report.complete) // 10, 9)]
    colors = dict.fromkeys(report.complete, BLUE) | dict.fromkeys(best, ORANGE)
    trials = [t for t in dict.fromkeys([*best, *report.complete, *report.trials]) if t in scored]
    if not trials:
        return None
    if report.is_large:
        trials = [*trials[:MAX_LINES], *select_evenly(trials[MAX_LINES:], MAX_LINES)]
    trials.reverse()
    return {
        "lines": [
            {"color": colors.get(t, GREY), "isBest": t in best, "title": report.captions[t]}
            for t in trials
        ],
        "axes": [
            *(_build_score_axis(series, trials) for series in all_series),
            *(_build_parameter_axis(_ParameterScale(report, name), trials) for name in names),
        ],
    }


def _build_score_axis(series: ScoreSeries, trials: Sequence[Trial]) -> dict[str, Any]:
    """The ticks are the lowest and highest scores, and those nearest to the quartiles between."""
    values = np.array(list(map(series.get_coordinate, trials)))
    indexes = (
        np.abs(values - value).argmin() for value in np.linspace(min(values), max(values), 5)
    )
    scores = {values[index]: series.get_score(trials[index]) for index in indexes}
    ticks = {value: format_score(series.report.metric, score) for value, score in scores.items()}
    return _normalize_axis(series.name.removeprefix("validation "), values.tolist(), ticks)


def _build_parameter_axis(scale: _ParameterScale, trials: Sequence[Trial]) -> dict[str, Any]:
    transform = math.log10 if scale.log else float
    values = [None if (x := scale.get_coordinate(t)) is None else transform(x) for t in trials]
    ticks = {transform(x): text for x, text in scale.build_ticks().items()}
    extent = [*ticks, *(value for value in values if value is not None)]
    unused = min(extent, default=0) - ((max(extent, default=0) - min(extent, default=0)) / 6 or 1)
    if None in values:
        ticks[unused] = "unused"
    return _normalize_axis(scale.name, [unused if x is None else x for x in values], ticks)


def _normalize_axis(name: str, values: list[float], ticks: dict[float, str]) -> dict[str, Any]:
    extent = min(*ticks, *values), max(*ticks, *values)
    return {
        "name": name,
        "positions": np.interp(values, extent, (0, 1)).round(3).tolist(),
        "ticks": [(round(float(np.interp(x, extent, (0, 1))), 3), ticks[x]) for x in ticks],
    }
