"""Results, on standard output."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpo.formatting import format_count, format_params, format_study_flags, format_value
from hpo.metrics import StudyMetric, format_score, format_scores
from hpo.report.advice import format_winner_notes


def print_json(value: Any) -> None:
    """JSON has no NaN or infinity, so these are printed as text."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=str), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line per row; on a terminal, the last column is truncated to fit."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in lines:
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        text = text.rstrip()
        print(text if len(text) <= max_width else text[: max_width - 3] + "...")


def print_mapping(values: Mapping[str, Any]) -> None:
    width = max(map(len, values), default=0)
    for name, value in values.items():
        print(f"  {name.ljust(width)}  {format_value(value)}")


def format_score_lines(summary: Mapping[str, Any]) -> list[str]:
    metric: StudyMetric = summary["metric"]
    name = summary.get("metric_name", metric)
    if metric == "value" and not summary.get("parameters"):
        return [f"  {name}  {format_scores(metric, summary['validation'])}"]
    validation = summary.get("refit", {}).get("trial_validation", summary["validation"])
    lines = []
    if validation is not None:
        low, high = (format_score(metric, bound) for bound in summary["interval"] or (None, None))
        remark = ", before the refit" if "refit" in summary else ""
        score = format_score(metric, validation)
        lines.append(f"  validation {name}  {score}  (95% interval {low} to {high}{remark})")
    if summary["test"] is not None:
        remark = "  (refitted on training and validation rows)" if "refit" in summary else ""
        lines.append(f"  test {name}        {format_score(metric, summary['test'])}{remark}")
    if summary.get("baseline") is not None:
        score = format_score(metric, summary["baseline"])
        lines.append(f"  baseline {name}    {score}  (the best constant answer, on validation)")
    if summary.get("linear_baseline") is not None:
        score = format_score(metric, summary["linear_baseline"])
        lines.append(f"  linear {name}      {score}  (a regularized linear model, on validation)")
    if (threshold := summary.get("threshold")) is not None:
        lines.append(f"  threshold  {threshold:.4g}  (on the probability of the second class)")
    return lines


def print_winner(summary: Mapping[str, Any]) -> None:
    metric: StudyMetric = summary["metric"]
    size = f", {format_count(summary['parameters'])} parameters" if summary["parameters"] else ""
    if ensemble := summary.get("ensemble"):
        count = len(ensemble["members"])
        print(f"Winner of {summary['study']}: an ensemble of {count} trials{size}")
    elif not isinstance(summary["validation"], list):
        print(f"Winner of {summary['study']}: trial {summary['trial']}{size}")
    else:
        print(f"Best of {summary['study']} in its first objective: trial {summary['trial']}")
    print(*format_score_lines(summary), sep="\n")
    if summary["model"] or size:
        model = _shorten_path(summary["model"]) if summary["model"] else "missing or damaged"
        print(f"  model  {model}")
    if ensemble:
        _print_ensemble(metric, ensemble)
    else:
        print()
    print_mapping(summary["params"])
    if summary.get("user_attrs"):
        print("\nUser attributes:")
        print_mapping(summary["user_attrs"])
    if notes := list(format_winner_notes(summary)):
        print("", *notes, sep="\n")
    if "pareto" in summary:
        _print_front(metric, summary["pareto"])


def _print_ensemble(metric: StudyMetric, ensemble: Mapping[str, Any]) -> None:
    members = (f"{member['weight']:.0%} trial {member['trial']}" for member in ensemble["members"])
    print(f"  members  {', '.join(members)}")
    best = ensemble["best_trial"]
    scores = (
        f"{split} {format_score(metric, best[split])}"
        for split in ("validation", "test")
        if best[split] is not None
    )
    print(f"\nBest single config: trial {best['trial']}, {', '.join(scores)}")


def _print_front(metric: StudyMetric, front: Sequence[Mapping[str, Any]]) -> None:
    has_sizes = any(member["parameters"] for member in front)
    print("\nPareto front of score and size:" if has_sizes else "\nPareto front:")
    rows = (
        (
            member["trial"],
            format_scores(metric, member["validation"]),
            format_count(member["parameters"]) if has_sizes else format_params(member["params"]),
        )
        for member in front
    )
    print_table(("trial", metric, "parameters" if has_sizes else "config"), rows)


def print_next_steps(study: str, storage: str | None, has_model: bool) -> None:
    print("\nNext:")
    export = f"export --out best.{'keras' if has_model else 'yaml'}"
    for step in ("report --out report.html", export, "dashboard"):
        print(f"  hpo {step} {format_study_flags(study, storage)}")


def _shorten_path(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
