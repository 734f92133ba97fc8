"""Thousands of points as one image, which a browser draws far faster than their markers."""

import numpy as np
from numpy.typing import NDArray

from hpo.report.figures.axes import Figure

_Y_BIN_COUNT = 40


def plot_density(
    points: NDArray[np.float64], color: str, xaxis: Figure, x_bin_count: int
) -> Figure:
    """Plot `points`, of shape (n, 2), as a histogram. A bin's opacity grows with its count."""
    is_log_scale = xaxis.get("type") == "log"
    x, y = np.log10(points[:, 0]) if is_log_scale else points[:, 0], points[:, 1]
    counts, x_edges, y_edges = np.histogram2d(
        x, y, (_list_edges(x, x_bin_count), _list_edges(y, _Y_BIN_COUNT))
    )
    return {
        "type": "heatmap", "x": (10**x_edges if is_log_scale else x_edges).tolist(),
        "y": y_edges.tolist(), "z": counts.T.astype(int).tolist(), "zmin": 0, "zmax": 20,
        "colorscale": [[0, f"{color}00"], [0.05, f"{color}50"], [0.3, f"{color}b0"], [1, color]],
        "showscale": False, "hoverinfo": "skip",
    }  # fmt: skip


def _list_edges(values: NDArray[np.float64], bin_count: int) -> NDArray[np.float64]:
    low, high = values.min(), values.max()
    padding = (high - low or abs(high) or 1) / bin_count / 2
    return np.linspace(low - padding, high + padding, bin_count + 1)
