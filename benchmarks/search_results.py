"""The search benchmark's curves as tables and a plot."""

import math
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables import format_median, format_table

CURVES = Path(__file__).with_name("search_curves.json")
PLOT = Path(__file__).parents[1] / "docs" / "images" / "search.png"
MOMENTS = (10, 15, 30, 60, 120, 300)

Curve = list[tuple[float, float, float]]  # seconds, validation, test
Runs = dict[str, list[dict[str, Any]]]


def get_accuracy(curve: Curve, seconds: float) -> float:
    return next((100 * test for moment, _, test in reversed(curve) if moment <= seconds), 0.0)


def _list_accuracies(runs: list[dict[str, Any]], seconds: float) -> list[float]:
    return [get_accuracy(run["curve"], seconds) for run in runs if run["seconds"] >= seconds]


def _group_by_data(runs: Runs) -> dict[str, Runs]:
    grouped: dict[str, Runs] = {}
    for name, seed_runs in runs.items():
        data, _, contender = name.partition("/")
        grouped.setdefault(data, {})[contender] = seed_runs
    return grouped


def _format_cell(runs: list[dict[str, Any]], seconds: float) -> str:
    accuracies = _list_accuracies(runs, seconds)
    fewer = f" [{len(accuracies)}]" if len(accuracies) < len(runs) else ""
    return format_median(accuracies, ".2f") + fewer if accuracies else ""


def _format_time_to(runs: list[dict[str, Any]], accuracy: float) -> str:
    reached = [
        next(
            (moment for moment, _, test in run["curve"] if 100 * test >= accuracy - 1e-9), math.inf
        )
        for run in runs
    ]
    return format_median(reached, ".1f").replace("inf", "never")


def format_tables(runs: Runs) -> str:
    parts = []
    for data, contenders in _group_by_data(runs).items():
        peers = [
            _list_accuracies(seed_runs, 300)
            for name, seed_runs in contenders.items()
            if "hpo" not in name
        ]
        goal = max(
            (statistics.median(accuracies) for accuracies in peers if accuracies), default=math.inf
        )
        moments = [
            moment
            for moment in MOMENTS
            if any(_list_accuracies(seed_runs, moment) for seed_runs in contenders.values())
        ]
        header = [data, "seeds", *(f"{moment} s" for moment in moments), f"seconds to {goal:.2f}%"]
        rows = (
            [
                name,
                len(seed_runs),
                *(_format_cell(seed_runs, moment) for moment in moments),
                _format_time_to(seed_runs, goal),
            ]
            for name, seed_runs in contenders.items()
        )
        parts.append(format_table(header, rows))
    return "\n\n".join(parts)


def plot_curves(runs: Runs) -> None:
    from matplotlib.figure import Figure

    grouped = _group_by_data(runs)
    colors = dict.fromkeys(name for contenders in grouped.values() for name in contenders)
    figure = Figure((5.5 * len(grouped), 4.5), layout="constrained")
    [panels] = figure.subplots(1, len(grouped), squeeze=False)
    for axes, (data, contenders) in zip(panels, grouped.items(), strict=True):
        for name, seed_runs in contenders.items():
            moments = np.geomspace(2, max(run["seconds"] for run in seed_runs), 300)
            accuracies = [_list_accuracies(seed_runs, moment - 1e-6) for moment in moments]
            color = f"C{list(colors).index(name)}"
            axes.plot(moments, list(map(statistics.median, accuracies)), color=color, label=name)
            low, high = list(map(min, accuracies)), list(map(max, accuracies))
            axes.fill_between(moments, low, high, color=color, alpha=0.15, linewidth=0)
        top = max(
            100 * point[2]
            for seed_runs in contenders.values()
            for run in seed_runs
            for point in run["curve"]
        )
        axes.set(xscale="log", ylim=(top - 3 - (100 - top) / 4, top + 0.2), title=data)
        axes.set(xlabel="seconds since process start", ylabel="test accuracy, %")
        axes.set_xticks([3, 10, 30, 100, 300], labels=["3", "10", "30", "100", "300"])
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, fontsize="small")
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=100)
