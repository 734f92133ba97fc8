"""When each trial ran, and on which worker."""

import bisect
from collections.abc import Sequence

import numpy as np

from hpo.report.data import ReportData, format_trial_status
from hpo.report.figures.axes import NUMBER_FORMAT, Figure
from hpo.report.figures.common import BLUE, GREY, ORANGE, RED, create_figure, format_tick_label
from hpo.store.records import Trial

TimeSpans = dict[Trial, tuple[float, float]]
TIME_AXIS = {
    "title": {"text": "seconds of search"},
    "rangemode": "tozero",
    "tickformat": NUMBER_FORMAT,
}
_RUN_GAP_SECONDS = 5.0  # a longer interval without any trial is a gap between runs
_MAX_BARS = 100  # for each status, in a large study
_RASTER_WIDTH = 500
_COLORS = {
    "complete": BLUE,
    "pruned": GREY,
    "cut off": "#939cab60",
    "failed": RED,
    "infeasible": "#e9a8a8",
    "running": "#1c9463",
    "winner": ORANGE,
}


def compute_time_spans(trials: Sequence[Trial]) -> TimeSpans:
    """Return each trial's start and end in seconds, excluding the gaps between runs."""
    start_times = {trial: trial.started.timestamp() for trial in trials if trial.started}
    end_times = {trial: trial.ended.timestamp() for trial in start_times if trial.ended}
    # A killed run's trials are closed by the next run, perhaps days later.
    event_times = sorted(
        [
            *start_times.values(),
            *(end for trial, end in end_times.items() if trial.ending != "interrupted"),
        ]
    )
    time_spans: TimeSpans = {}
    busy_until = offset = event_times[0] if event_times else 0.0
    for trial, start in sorted(start_times.items(), key=lambda item: item[1]):
        end = max(
            start,
            event_times[bisect.bisect(event_times, end_times.get(trial, event_times[-1])) - 1],
        )
        if start - busy_until > _RUN_GAP_SECONDS:
            offset += start - busy_until
        busy_until = max(busy_until, end)
        time_spans[trial] = round(start - offset, 3), round(end - offset, 3)
    return time_spans


def plot_timeline(report: ReportData) -> Figure:
    time_spans = compute_time_spans(report.trials)
    workers = sorted({trial.worker for trial in time_spans}, key=lambda name: (len(name), name))
    worker_rows = {name: index for index, name in enumerate(workers)}
    best = report.winner.trial if report.winner and not report.front else None
    traces = []
    for status, color in _COLORS.items():
        spans = {
            trial: span
            for trial, span in time_spans.items()
            if ("winner" if trial is best else format_trial_status(trial)) == status
        }
        if report.is_large and len(spans) > _MAX_BARS:
            duration = max(end for _, end in time_spans.values()) or 1
            traces.append(_rasterize_bars(spans, duration, worker_rows, color) | {"name": status})
        elif spans:
            traces.append({
                "type": "bar", "orientation": "h", "name": status, "width": 0.7,
                "marker": {"color": color, "line": {"width": 0 if report.is_large else 1}},
                "base": [start for start, _ in spans.values()],
                "x": [round(end - start, 3) for start, end in spans.values()],
                "y": [worker_rows[trial.worker] for trial in spans],
                "hovertext": [report.captions[trial] for trial in spans], "hoverinfo": "text",
            })  # fmt: skip
    yaxis = {
        "title": {"text": "worker"}, "autorange": "reversed", "showgrid": False,
        "tickvals": list(worker_rows.values()), "ticktext": list(map(format_tick_label, workers)),
    }  # fmt: skip
    height = min(130 + 34 * len(workers), 900)
    return create_figure(
        traces, height, barmode="overlay", showlegend=True, xaxis=TIME_AXIS, yaxis=yaxis
    )


def _rasterize_bars(
    spans: TimeSpans, duration: float, worker_rows: dict[str, int], color: str
) -> Figure:
    """Draw the bars as one image, with an empty row between workers."""
    seconds_per_pixel = duration / _RASTER_WIDTH
    pixels = np.zeros((2 * len(worker_rows) - 1, _RASTER_WIDTH), dtype=int)
    for trial, span in spans.items():
        start, end = (round(seconds / seconds_per_pixel) for seconds in span)
        pixels[2 * worker_rows[trial.worker], start:end] = 1
    return {
        "type": "heatmap", "z": pixels.tolist(), "zmin": 0, "zmax": 1,
        "x0": seconds_per_pixel / 2, "dx": seconds_per_pixel,
        "y": [row + edge for row in worker_rows.values() for edge in (-0.35, 0.35)],
        "colorscale": [[0, "rgba(0,0,0,0)"], [1, color]],
        "showscale": False, "showlegend": True, "hoverinfo": "skip",
    }  # fmt: skip
