"""Figures of the probabilities that a model gives one class."""

import numpy as np

from hpo.data.dataset import Array
from hpo.report.figures.axes import Figure
from hpo.report.figures.common import BLUE, GREY, ORANGE, create_panel
from hpo.training.intervals import compute_wilson_interval
from hpo.training.scores import compute_precision_recall

_HEIGHT = 300
_MAX_POINTS = 400
_MAX_BINS, _MIN_BIN_ROWS = 10, 20
_REFERENCE_LINE = {"mode": "lines", "line": {"color": GREY, "dash": "dash"}, "hoverinfo": "name"}


def plot_precision_recall(
    is_positive: Array, is_predicted: Array, probabilities: Array, weights: Array
) -> Figure:
    thresholds, precision, recall = compute_precision_recall(is_positive, probabilities, weights)
    # Evenly in recall, so that a rare class keeps its detail.
    points = np.unique(np.searchsorted(recall, np.linspace(0, recall[-1], _MAX_POINTS)))
    share, correct = float(precision[-1]), weights @ (is_positive & is_predicted)
    hover = "recall %{x:.1%}, precision %{y:.1%}"
    traces: list[Figure] = [
        _REFERENCE_LINE | {"name": "random order", "x": [0, 1], "y": [share, share]},
        {
            "mode": "lines", "name": "every threshold", "line": {"color": BLUE},
            "x": recall[points].round(4).tolist(), "y": precision[points].round(4).tolist(),
            "text": [f"{threshold:.4g}" for threshold in thresholds[points]],
            "hovertemplate": f"threshold %{{text}}: {hover}<extra></extra>",
        },
    ]  # fmt: skip
    if predicted := weights @ is_predicted:
        traces.append({
            "mode": "markers", "name": "the model's labels",
            "marker": {"color": ORANGE, "size": 11}, "hovertemplate": f"{hover}<extra></extra>",
            "x": [float(correct / (weights @ is_positive or 1))], "y": [float(correct / predicted)],
        })  # fmt: skip
    return _create_panel(traces, "recall", "precision", 1)


def plot_calibration(is_positive: Array, probabilities: Array, weights: Array) -> Figure:
    order = np.argsort(probabilities, kind="stable")
    order = order[weights[order] > 0]
    bin_count = min(_MAX_BINS, max(1, len(order) // _MIN_BIN_ROWS))
    # Each bin has an equal share of the rows and of the variance, which a rare class concentrates
    # in few rows. Rows with equal probabilities share a bin.
    levels = probabilities[order]
    variances = levels * (1 - levels) + 1e-9
    positions = np.cumsum(variances / variances.sum() + 1 / len(order)) / 2
    bins = (positions[np.searchsorted(levels, levels)] * bin_count).astype(int)
    points = []
    for index in np.unique(bins := np.minimum(bins, bin_count - 1)):
        rows = order[bins == index]
        x, y = (np.average(v[rows], weights=weights[rows]) for v in (probabilities, is_positive))
        effective_count = weights[rows].sum() ** 2 / (weights[rows] ** 2).sum()
        low, high = compute_wilson_interval(float(y), effective_count)
        points.append((x, y, y - low, high - y))
    x_values, y_values, below, above = np.array(points).round(4).T.tolist()
    limit = min(1.0, 1.05 * max(*x_values, *np.add(y_values, above).tolist()))
    errors = {"array": above, "arrayminus": below, "symmetric": False, "width": 0, "thickness": 1}
    traces: list[Figure] = [
        _REFERENCE_LINE | {"name": "calibrated", "x": [0, limit], "y": [0, limit]},
        {
            "mode": "lines+markers", "name": "observed", "marker": {"color": BLUE, "size": 7},
            "x": x_values, "y": y_values, "error_y": errors,
            "hovertemplate": "predicted %{x:.1%}, observed %{y:.1%}<extra></extra>",
        },
    ]  # fmt: skip
    return _create_panel(traces, "predicted probability", "observed frequency", limit)


def _create_panel(traces: list[Figure], x_title: str, y_title: str, limit: float) -> Figure:
    xaxis, yaxis = (
        {"title": {"text": title}, "tickformat": ".1~%", "range": [-0.02 * limit, 1.02 * limit]}
        for title in (x_title, y_title)
    )
    return create_panel(traces, _HEIGHT, xaxis=xaxis, yaxis=yaxis)
