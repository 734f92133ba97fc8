"""The section that compares several studies."""

from collections.abc import Sequence
from typing import NamedTuple

from hpo.metrics import format_score, format_scores
from hpo.report.data import ReportData
from hpo.report.figures.common import ScoreSeries
from hpo.report.figures.progress import plot_best_score_comparison
from hpo.report.overview import format_interval, format_search_time
from hpo.report.rendering import CaptionedFigure, Section

_TRAINING_COLUMNS = (
    "validation",
    "95% interval",
    "baseline",
    "linear baseline",
    "test",
    "parameters",
)


class _Group(NamedTuple):
    """Studies with the same metric and directions."""

    title: str
    rows: list[dict[str, str]]
    warning: str
    figure: CaptionedFigure | None


def build_comparison_section(reports: Sequence[ReportData]) -> Section | None:
    if len(reports) < 2:
        return None
    reports_by_title: dict[str, list[ReportData]] = {}
    for report in reports:
        objectives = zip(report.directions, report.objective_names, strict=True)
        title = ", ".join(f"{direction} {name}" for direction, name in objectives)
        reports_by_title.setdefault(title, []).append(report)
    context = {
        "names": [report.study.name for report in reports],
        "groups": [_build_group(title, group) for title, group in reports_by_title.items()],
    }
    return Section("comparison", context)


def _build_group(title: str, reports: Sequence[ReportData]) -> _Group:
    records, warning, figure = [report.study.record for report in reports], "", None
    if len({record.data.fingerprint for record in records if record.data}) > 1:
        warning = "These studies differ in their data or its split: compare with care."
    elif len({record.fingerprint for record in records if record.kind == "function"}) > 1:
        warning = "These studies differ in their objective's code: compare with care."
    all_series = [ScoreSeries(report) for report in reports if report.complete]
    if len(all_series) > 1 and len(reports[0].directions) == 1:
        content = plot_best_score_comparison(all_series)
        figure = CaptionedFigure("comparison", "The best score so far.", content)
    return _Group(title, [_build_row(report) for report in reports], warning, figure)


def _build_row(report: ReportData) -> dict[str, str]:
    winner = report.winner
    row = {"study": report.study.name, "winner": winner.title if winner else "-"}
    if report.study.record.data is None:
        row["value"] = format_scores(report.metric, winner.trial.values if winner else None)
    else:
        row |= zip(_TRAINING_COLUMNS, _list_training_cells(report), strict=True)
    trial_count = sum(trial.is_counted for trial in report.trials)
    return row | {"trials": f"{trial_count:,}", "search": format_search_time(report)}


def _list_training_cells(report: ReportData) -> list[str]:
    if (winner := report.winner) is None:
        return ["-"] * len(_TRAINING_COLUMNS)
    return [
        format_score(report.metric, winner.score),
        format_interval(report, winner),
        format_score(report.metric, report.baseline),
        format_score(report.metric, report.study.record.linear_baseline),
        format_score(report.metric, winner.test) + (" (refitted)" if winner.refit else ""),
        f"{winner.parameters or 0:,}",
    ]
