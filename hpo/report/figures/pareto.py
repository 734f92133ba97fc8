"""Figures of trade-offs: objectives against each other, and score against size and time."""

import itertools
from collections.abc import Sequence

from hpo.report.figures.axes import Figure, build_log_axis
from hpo.report.figures.common import ORANGE, ScoreSeries, create_panel
from hpo.search.ranking import find_size_front, rank_trials

_HEIGHT = 320


def plot_objective_pairs(all_series: Sequence[ScoreSeries]) -> dict[str, Figure]:
    """Plot a panel for each pair of objectives."""
    panels = {}
    for x_series, y_series in itertools.combinations(all_series, 2):
        xaxis, yaxis = (
            series.axis.build_layout(f"{series.title} ({series.direction})")
            for series in (x_series, y_series)
        )
        traces = y_series.build_traces(x_series.get_coordinate, xaxis)
        title = f"{y_series.name} against {x_series.name}"
        panels[title] = create_panel(traces, _HEIGHT, xaxis=xaxis, yaxis=yaxis)
    return panels


def plot_costs(series: ScoreSeries) -> dict[str, Figure]:
    """Plot the score against size and against training time."""
    report, yaxis = series.report, series.axis.build_layout(series.title)
    sizes = build_log_axis([trial.parameters for trial in series.scored if trial.parameters], "~s")
    seconds = build_log_axis([trial.seconds for trial in series.scored if trial.seconds])
    size_traces = series.build_traces(lambda trial: trial.parameters or None, sizes)
    time_traces = series.build_traces(lambda trial: trial.seconds or None, seconds)
    limit = report.study.settings.max_parameters
    if len(front := find_size_front(rank_trials(report.directions, report.trials, limit))) > 1:
        size_traces.insert(0, {
            "mode": "lines", "name": "Pareto front", "hoverinfo": "skip",
            "line": {"shape": "vh", "color": ORANGE, "dash": "dot"},
            "x": [trial.parameters for trial in front],
            "y": [series.get_coordinate(trial) for trial in front],
        })  # fmt: skip
    return {
        "parameters": create_panel(size_traces, _HEIGHT, xaxis=sizes, yaxis=yaxis),
        "seconds of training": create_panel(time_traces, _HEIGHT, xaxis=seconds, yaxis=yaxis),
    }
