"""The report's opening sections: the header and the winner."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpo.formatting import format_value
from hpo.metrics import format_score
from hpo.report.advice import format_winner_notes
from hpo.report.data import ReportData, format_trial_status
from hpo.report.figures.timeline import compute_time_spans
from hpo.report.rendering import Section
from hpo.report.summary import get_metric_name, summarize_winner
from hpo.schema import DatasetMetadata
from hpo.study.winner import Winner


class _Card(NamedTuple):
    label: str
    value: str
    detail: str


def build_header_section(report: ReportData) -> Section:
    details = [_describe_objective(report), _describe_trials(report)]
    return Section("header", {"name": report.study.name, "details": details})


def _describe_objective(report: ReportData) -> str:
    study = report.study
    if study.space:
        folds = f", {report.fold_count} folds" if report.fold_count > 1 else ""
        label = f", predicting {study.settings.label}" if study.settings.label else ""
        return f"{Path(study.space.model).name} on {study.settings.data_name}{label}{folds}"
    source = Path(study.settings.objective).name if study.settings.objective else "Optuna study"
    source = "KerasTuner search" if report.is_keras_tuner else source
    return f"{source} · {', '.join(report.directions)}"


def _describe_trials(report: ReportData) -> str:
    if not report.trials:
        return "no trials yet"
    states = Counter(map(format_trial_status, report.trials))
    counts = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    return f"trials: {counts} · {format_search_time(report)} of search"


def build_winner_section(report: ReportData) -> Section | None:
    if (winner := report.winner) is None:
        return None
    dataset = report.study.record.data
    cards = (
        _build_training_cards(report, winner, dataset)
        if dataset
        else _build_value_cards(report, winner)
    )
    outcome = f"is the best in {report.objective_names[0]}" if report.front else "won"
    context = {
        "title": f"{winner.title.capitalize()} {outcome}",
        "cards": list(cards),
        "params": {name: format_value(value) for name, value in winner.trial.params.items()},
        "notes": list(_format_notes(report, winner)),
    }
    return Section("winner", context)


def build_no_winner_section(report: ReportData) -> Section | None:
    if report.winner:
        return None
    reasons = Counter(trial.reason or format_trial_status(trial) for trial in report.trials)
    context = {
        "has_constraints": bool(report.infeasible),
        "max_parameters": report.study.settings.max_parameters,
        "reasons": [f"{count:,} x {reason}" for reason, count in reasons.most_common(5)],
    }
    return Section("no_winner", context)


def _build_value_cards(report: ReportData, winner: Winner) -> Iterator[_Card]:
    objectives = zip(report.objective_names, winner.trial.values, report.directions, strict=True)
    for name, value, direction in objectives:
        detail = f"{'lower' if direction == 'minimize' else 'higher'} is better"
        yield _Card(name, format_score(report.metric, value), detail)


def _build_training_cards(
    report: ReportData, winner: Winner, dataset: DatasetMetadata
) -> Iterator[_Card]:
    trial = winner.trial
    metric_name = get_metric_name(report.study).replace("_", " ")
    rows = f"{dataset.validation_rows:,} rows" + (", before the refit" if winner.refit else "")
    interval = f"95% interval {format_interval(report, winner)}, " if winner.interval else ""
    score = format_score(report.metric, winner.score)
    yield _Card(f"validation {metric_name}", score, interval + rows)
    if report.baseline is not None:
        score = format_score(report.metric, report.baseline)
        yield _Card(f"baseline {metric_name}", score, "the best constant answer, on the same rows")
    if (linear_baseline := report.study.record.linear_baseline) is not None:
        score = format_score(report.metric, linear_baseline)
        yield _Card(f"linear baseline {metric_name}", score, "a regularized linear model")
    if winner.test is not None:
        usage = "after the refit" if winner.refit else "that played no part in the search"
        score = format_score(report.metric, winner.test)
        yield _Card(f"test {metric_name}", score, f"{dataset.test_rows:,} rows {usage}")
    if ensemble := winner.ensemble:
        members = ", ".join(f"{weight:.0%} trial {n}" for n, weight in ensemble.weights.items())
        yield _Card("parameters", f"{ensemble.parameters:,}", members)
        score = format_score(report.metric, trial.validation)
        yield _Card(f"trial {trial.number} alone", score, "the best single config, listed below")
    elif trial.parameters:
        yield _Card("parameters", f"{trial.parameters:,}", f"trained in {trial.seconds:.1f} s")


def _format_notes(report: ReportData, winner: Winner) -> Iterator[str]:
    is_clear_winner = not (winner.why or winner.means or winner.ties)
    if is_clear_winner and winner.interval and len(report.complete) > 1:
        yield "No other trial scored inside the winner's interval."
    yield from format_winner_notes(summarize_winner(report.study, report.trials, winner))


def format_interval(report: ReportData, winner: Winner) -> str:
    return " to ".join(format_score(report.metric, bound) for bound in winner.interval or (None,))


def format_search_time(report: ReportData) -> str:
    seconds = max((end for _, end in compute_time_spans(report.trials).values()), default=0.0)
    if seconds < 10:
        return f"{seconds:.1f} s"
    return f"{seconds:.0f} s" if seconds < 300 else f"{seconds / 60:,.0f} min"
