"""Learning curves: of all trials' scores, and of the winner's training and validation loss."""

from collections.abc import Collection

from hpo.report.data import ReportData, format_trial_status
from hpo.report.figures.axes import NUMBER_FORMAT, Figure, build_log_axis, is_finite
from hpo.report.figures.common import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    ScoreSeries,
    create_figure,
    select_evenly,
)
from hpo.store.records import Trial
from hpo.training.checkpoints import STEPS_PER_EPOCH

MAX_CURVES = 100  # for each status, in a large study


def _get_steps_per_unit(report: ReportData) -> int:
    return STEPS_PER_EPOCH if report.study.record.data and report.fold_count == 1 else 1


def _build_step_axis(report: ReportData, steps: Collection[int]) -> Figure:
    if (unit := _get_steps_per_unit(report)) > 1:
        return build_log_axis([step / unit for step in steps]) | {
            "title": {"text": "epochs trained"}
        }
    title = "folds trained" if report.fold_count > 1 else "step"
    title = "epochs trained" if report.is_keras_tuner else title
    return {"title": {"text": title}} | ({"dtick": 1} if max(steps) < 10 else {})


def plot_learning_curves(series: ScoreSeries) -> Figure:
    report, unit = series.report, _get_steps_per_unit(series.report)
    with_curves = [trial for trial in report.trials if any(map(is_finite, trial.curve.values()))]
    scores = [score for trial in with_curves for score in trial.curve.values()]
    axis = series.create_axis([*scores, report.baseline])

    def select_trials(*statuses: str) -> Collection[Trial]:
        trials = [trial for trial in with_curves if format_trial_status(trial) in statuses]
        return select_evenly(trials, MAX_CURVES) if report.is_large else trials

    def build_trace(name: str, points: list[tuple[Trial, int | None]], **style: object) -> Figure:
        return {
            "name": name, "hoverinfo": "text+x",
            "x": [None if step is None else step / unit for _, step in points],
            "y": [
                None if step is None else axis.transform_score(trial.curve[step])
                for trial, step in points
            ],
            "text": [f"trial {trial.number}" for trial, _ in points],
        } | style  # fmt: skip

    def build_line_trace(
        name: str, trials: Collection[Trial], color: str, **style: object
    ) -> Figure:
        # One trace with gaps draws far faster than a trace for each trial.
        points = [(trial, step) for trial in trials for step in (*trial.curve, None)]
        line = {"mode": "lines", "line": {"color": color, "width": 1}}
        return build_trace(name, points, **line | style)

    stopped = select_trials("pruned", "failed", "cut off", "running")
    last_points: list[tuple[Trial, int | None]] = [
        (trial, _find_last_finite_step(trial)) for trial in stopped if trial.state == "PRUNED"
    ]
    cross = {"symbol": "x", "color": GREY, "size": 7}
    best = [trial for trial in with_curves if report.winner and trial is report.winner.trial]
    traces = [
        build_line_trace("pruned or cut off", stopped, GREY, opacity=0.6),
        build_line_trace("infeasible", select_trials("infeasible"), RED),
        build_line_trace("complete", select_trials("complete"), BLUE),
        build_trace("pruned here", last_points, mode="markers", marker=cross),
        build_line_trace(
            "winner", best, ORANGE, mode="lines+markers", line={"color": ORANGE, "width": 3}
        ),
    ]
    steps = {step for trial in with_curves for step in trial.curve}
    traces += series.build_baseline_traces([min(steps) / unit, max(steps) / unit], axis)
    reports_score = report.study.record.data or report.is_keras_tuner
    title = series.title if reports_score else "intermediate value"
    xaxis = _build_step_axis(report, steps)
    return create_figure(traces, 420, xaxis=xaxis, yaxis=axis.build_layout(title))


def _find_last_finite_step(trial: Trial) -> int:
    return max(step for step, score in trial.curve.items() if is_finite(score))


def plot_losses(report: ReportData, trial: Trial) -> Figure:
    """Plot the loss on training rows against the same loss on validation rows."""
    unit = _get_steps_per_unit(report)
    curves = (
        ("training", trial.log.training_loss, BLUE),
        ("validation", trial.log.validation_loss, ORANGE),
    )
    mode = "markers" if report.fold_count > 1 else "lines+markers"  # folds are not a sequence
    traces = [
        {
            "name": name, "mode": mode, "line": {"color": color}, "marker": {"color": color},
            "x": [step / unit for step in losses], "y": list(losses.values()),
        }
        for name, losses, color in curves
    ]  # fmt: skip
    finite = [loss for _, losses, _ in curves for loss in losses.values() if is_finite(loss)]
    yaxis = build_log_axis(finite, NUMBER_FORMAT) | {"title": {"text": "loss"}}
    xaxis = _build_step_axis(report, trial.log.training_loss)
    return create_figure(traces, 340, xaxis=xaxis, yaxis=yaxis | {"hoverformat": ",.4~r"})
