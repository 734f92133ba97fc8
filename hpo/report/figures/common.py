"""Shared by all figures: the colors, and the scores of one objective."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hpo.formatting import format_value
from hpo.metrics import format_score, orient_score
from hpo.report.data import ReportData
from hpo.report.figures.axes import Figure, MetricAxis, ScoreAxis, ValueAxis, is_finite
from hpo.report.figures.density import plot_density
from hpo.space.parameters import Value
from hpo.store.records import Trial

# Each is legible on both the light and the dark background.
BLUE, GREY, ORANGE, RED = "#3b7ddd", "#939cab", "#e8790c", "#d9484d"
PANEL_HEIGHT = 200
_MAX_MARKERS = 30  # for each status, in a large study
_MAX_LABEL_LENGTH = 24


def escape_label(value: Value) -> str:
    """Escape user text for plotly, which interprets tags and links in labels."""
    return html.escape(format_value(value), quote=False)


def format_tick_label(value: Value) -> str:
    """Escape user text, and elide its middle if it would leave a figure no room."""
    text, half = format_value(value), _MAX_LABEL_LENGTH // 2
    return escape_label(text if len(text) <= 2 * half else f"{text[:half]}…{text[1 - half :]}")


class ScoreSeries:
    """The trials' scores in one of a study's objectives."""

    def __init__(self, report: ReportData, index: int = 0) -> None:
        self.report = report
        self._index = index
        self.name, self.direction = report.objective_names[index], report.directions[index]
        self.title = escape_label(self.name)
        self.complete = sorted(report.complete, key=self.get_loss)
        self.pruned = [
            trial
            for trial in report.trials
            if trial.state == "PRUNED" and is_finite(self.get_score(trial))
        ]
        candidates = self.complete + report.infeasible + self.pruned
        self.scored = [trial for trial in candidates if is_finite(self.get_score(trial))]
        scores = list(map(self.get_score, self.scored))
        self.axis = self.create_axis(scores)
        coordinates = map(self.axis.transform_score, scores)
        self._coordinates = dict(zip(self.scored, coordinates, strict=True))

    def get_score(self, trial: Trial) -> float | None:
        return trial.values[self._index] if self._index < len(trial.values) else None

    def get_loss(self, trial: Trial) -> float:
        """Return a complete trial's score, with the sign under which lower is better."""
        return orient_score(self.direction, trial.values[self._index])

    def get_coordinate(self, trial: Trial) -> float | None:
        return self._coordinates.get(trial)

    def create_axis(self, scores: Iterable[float | None]) -> ScoreAxis:
        if self.report.metric == "value":
            return ValueAxis(self.direction, scores)
        return MetricAxis(self.report.metric, scores)

    def build_baseline_traces(self, x_range: Sequence[float], axis: ScoreAxis) -> list[Figure]:
        """Plot the score of the best constant answer as a horizontal line, if there is one."""
        if (y := axis.transform_score(self.report.baseline)) is None:
            return []
        name = f"baseline {format_score(self.report.metric, self.report.baseline)}"
        line = {"color": GREY, "dash": "dash"}
        trace = {"name": name, "mode": "lines", "line": line, "hoverinfo": "name"}
        return [trace | {"x": x_range, "y": [y, y]}]

    def build_traces(
        self,
        get_x: Callable[[Trial], Any],
        xaxis: Figure,
        axis: ScoreAxis | None = None,
        x_bin_count: int = 50,
    ) -> list[Figure]:
        """Plot the scores of the trials for which `get_x` is not None, in a trace per status.

        In a large study a status is drawn as a density, with markers for its best trials only.
        """
        report, y_by_trial = self.report, self._coordinates
        if axis:
            y_by_trial = {t: axis.transform_score(self.get_score(t)) for t in self.scored}
        size = 5 if report.is_large else 7
        groups: list[tuple[str, list[Trial], Figure]] = [
            ("pruned (last score)", self.pruned, {"color": GREY, "size": size - 2, "opacity": 0.9}),
            ("infeasible", report.infeasible, {"color": RED, "size": size, "symbol": "x"}),
            ("complete", self.complete, {"color": BLUE, "size": size, "opacity": 0.7}),
        ]
        if report.front:
            groups.append(("Pareto front", report.front, {"color": ORANGE, "size": size + 2}))
        elif report.winner:
            star = {"color": ORANGE, "size": 14, "symbol": "star"}
            groups.append(("winner", [report.winner.trial], star))
        traces = []
        for name, trials, marker in groups:
            points = [
                (trial, x, y)
                for trial in trials
                if (x := get_x(trial)) is not None and (y := y_by_trial.get(trial)) is not None
            ]
            if report.is_large and len(points) > _MAX_MARKERS and trials is not report.front:
                coordinates = np.array([point[1:] for point in points], dtype=np.float64)
                density = plot_density(coordinates, marker["color"], xaxis, x_bin_count)
                traces.append(density | {"name": name})
                points = points[:_MAX_MARKERS] if trials is self.complete else []
            if points:
                drawn, x_values, y_values = zip(*points, strict=True)
                traces.append({
                    "mode": "markers", "name": name, "marker": marker, "x": x_values, "y": y_values,
                    "text": [report.captions[trial] for trial in drawn], "hoverinfo": "text",
                })  # fmt: skip
        return traces


def list_score_series(report: ReportData) -> list[ScoreSeries]:
    """List the series of the objectives that have a finite score."""
    all_series = (ScoreSeries(report, index) for index in range(len(report.directions)))
    return [series for series in all_series if series.scored]


def select_evenly[T](items: Sequence[T], max_count: int) -> Sequence[T]:
    return items[:: math.ceil(len(items) / max_count) or 1]


def create_figure(traces: Sequence[Figure], height: int = 380, **layout: Any) -> Figure:
    return {"data": traces, "layout": {"height": height} | layout}


def create_panel(traces: Sequence[Figure], height: int = PANEL_HEIGHT, **layout: Any) -> Figure:
    """A figure in a grid, which has the title and the legend."""
    margin = {"t": 6, "r": 14, "b": 24, "l": 50}
    return create_figure(traces, height, showlegend=False, margin=margin, **layout)
