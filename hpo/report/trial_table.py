"""The sections that list trials in a sortable table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hpo.export.table import build_trial_table
from hpo.metrics import format_score
from hpo.report.data import ReportData
from hpo.report.rendering import Section
from hpo.search.ranking import get_rank_key
from hpo.store.records import Trial

_STATE_INDEX, _FIRST_SCORE_INDEX = 1, 2


def build_trial_table_section(report: ReportData) -> Section | None:
    best = [report.winner.trial] if report.winner else []
    by_score = sorted(report.trials, key=lambda trial: get_rank_key(report.directions, trial))
    trials = list(dict.fromkeys([*best, *report.complete, *by_score]))
    return _create_table_section(report, "trials", "All trials", trials)


def build_front_table_section(report: ReportData) -> Section | None:
    return _create_table_section(report, "front", "Trials on the Pareto front", report.front or [])


def _label_none_choices(trial: Trial) -> Trial:
    """An empty cell is an inactive parameter, so the choice None needs a label."""
    labels = {name: "null" for name, value in trial.params.items() if value is None}
    return replace(trial, params=trial.params | labels)


def _create_table_section(
    report: ReportData, name: str, title: str, trials: Sequence[Trial]
) -> Section | None:
    if not trials:
        return None
    columns, rows = build_trial_table(
        list(map(_label_none_choices, trials)), report.varied_parameters
    )
    score_count = max(1, *(len(trial.values) for trial in trials))
    score_indexes = range(_FIRST_SCORE_INDEX, _FIRST_SCORE_INDEX + score_count)
    infeasible = set(report.infeasible)
    for trial, row in zip(trials, rows, strict=True):
        if trial in infeasible:
            row[_STATE_INDEX] = "INFEASIBLE"
    if report.study.record.data is None:
        columns[score_indexes.start : score_indexes.stop] = report.objective_names[:score_count]
    indexes = [
        index
        for index in range(len(columns))
        if index < score_indexes.stop or any(row[index] not in (None, "") for row in rows)
    ]
    # The parameters follow the scores, ahead of the durations, workers and attributes.
    parameter_columns = {
        *report.varied_parameters,
        *(f"params.{n}" for n in report.varied_parameters),
    }
    indexes.sort(key=lambda i: i >= score_indexes.stop and columns[i] not in parameter_columns)
    content: dict[str, Any] = {
        "columns": [columns[index] for index in indexes],
        "rows": [[row[index] for index in indexes] for row in rows],
        "scoreTexts": [[format_score(report.metric, v) for v in trial.values] for trial in trials],
        "directions": report.directions[:score_count],
        "isPercent": report.metric.endswith("accuracy"),
        "winner": report.winner.trial.number if report.winner and not report.front else None,
    }
    return Section("trials", {"name": name, "title": title, "table": content})
