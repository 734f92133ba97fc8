"""Figures of the best score so far: in one study, and across several."""

from collections.abc import Sequence

import numpy as np

from hpo.report.data import ReportData
from hpo.report.figures.axes import NUMBER_FORMAT, Figure, ScoreAxis
from hpo.report.figures.common import ORANGE, ScoreSeries, create_figure, format_tick_label
from hpo.report.figures.timeline import TIME_AXIS, compute_time_spans
from hpo.search.ranking import is_within_limit
from hpo.store.records import Trial

_TRIAL_AXIS = {"title": {"text": "trial"}, "tickformat": NUMBER_FORMAT}


def _is_timed(*reports: ReportData) -> bool:
    """Plain Optuna's trials may have been added with `add_trial`, which records no duration."""
    return all(report.study.record.kind != "optuna" for report in reports)


def _compute_x_values(report: ReportData, is_timed: bool) -> dict[Trial, float]:
    """Return each trial's end time, or its number."""
    if is_timed:
        return {trial: end for trial, (_, end) in compute_time_spans(report.trials).items()}
    return {trial: trial.number for trial in report.trials}


def _list_improvements(series: ScoreSeries, x_values: dict[Trial, float]) -> list[Trial]:
    """List the trials that were the best so far."""
    limit = series.report.study.settings.max_parameters
    improvements: list[Trial] = []
    for trial in sorted(series.complete, key=x_values.__getitem__):
        is_better = not improvements or series.get_loss(trial) < series.get_loss(improvements[-1])
        if is_better and is_within_limit(limit, trial):
            improvements.append(trial)
    return improvements


def _build_best_score_trace(
    series: ScoreSeries, x_values: dict[Trial, float], axis: ScoreAxis
) -> Figure:
    trials = _list_improvements(series, x_values)
    points = [(x_values[trial], trial) for trial in trials]
    points += [(max(x_values.values()), trial) for trial in trials[-1:]]
    return {
        "mode": "lines", "line": {"shape": "hv"}, "x": [x for x, _ in points],
        "y": [axis.transform_score(series.get_score(trial)) for _, trial in points],
        "text": [series.report.captions[trial] for _, trial in points], "hoverinfo": "text+x",
    }  # fmt: skip


def _is_baseline_near(series: ScoreSeries, scores: Sequence[float | None]) -> bool:
    """Whether `scores` would span at least a third of an axis that includes the baseline."""
    baseline = series.report.baseline
    axis = series.create_axis([*scores, baseline])
    coordinates = [y for y in map(axis.transform_score, scores) if y is not None]
    if (y := axis.transform_score(baseline)) is None or len(set(coordinates)) < 2:
        return True
    return bool(np.ptp([*coordinates, y]) <= 3 * np.ptp(coordinates))


def plot_history(series: ScoreSeries) -> Figure:
    # The early scores of pruned trials would compress the range of the complete ones.
    shown = set(series.complete + series.report.infeasible or series.pruned)
    report, is_timed = series.report, _is_timed(series.report)
    scores = list(map(series.get_score, shown))
    has_near_baseline = _is_baseline_near(series, scores)
    axis = series.create_axis([*scores, report.baseline if has_near_baseline else None])
    x_values, xaxis = _compute_x_values(report, is_timed), TIME_AXIS if is_timed else _TRIAL_AXIS
    best = _build_best_score_trace(series, x_values, axis)
    traces = [
        best | {"name": "best so far", "line": {"shape": "hv", "color": ORANGE}},
        *series.build_traces(
            lambda trial: x_values[trial] if trial in shown else None, xaxis, axis, x_bin_count=200
        ),
    ]
    for trace in series.build_baseline_traces([0, max(x_values.values())], axis):
        traces.append(trace | {"visible": has_near_baseline or "legendonly"})
    return create_figure(traces, 340, xaxis=xaxis, yaxis=axis.build_layout(series.title))


def plot_best_score_comparison(all_series: Sequence[ScoreSeries]) -> Figure:
    """The best score so far of several studies with one metric and direction."""
    is_timed = _is_timed(*(series.report for series in all_series))
    x_values = {series: _compute_x_values(series.report, is_timed) for series in all_series}
    axis = all_series[0].create_axis(
        series.get_score(trial)
        for series in all_series
        for trial in _list_improvements(series, x_values[series])
    )
    traces = [
        _build_best_score_trace(series, x_values[series], axis)
        | {"name": format_tick_label(series.report.study.name), "mode": "lines+markers"}
        for series in all_series
    ]
    xaxis, yaxis = TIME_AXIS if is_timed else _TRIAL_AXIS, axis.build_layout(all_series[0].title)
    return create_figure(traces, xaxis=xaxis, yaxis=yaxis, showlegend=True)
