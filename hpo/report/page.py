"""The report: one self-contained HTML page."""

from collections.abc import Callable, Sequence
from pathlib import Path

from plotly.offline import get_plotlyjs

from hpo.errors import UsageError
from hpo.files import write_output_file
from hpo.report import (
    comparison,
    error_section,
    feature_importance,
    overview,
    probability_section,
    sections,
    trial_table,
)
from hpo.report.data import ReportData
from hpo.report.rendering import Section, render_template
from hpo.store.study import StoredStudy

# The start of templates/page.html, by which an existing file is recognized as a report.
_SIGNATURE = b'<!doctype html>\n<html lang="en" data-generator="hpo report">'

# In page order. A builder returns None if its section does not apply to the study.
_SECTION_BUILDERS: tuple[Callable[[ReportData], Section | None], ...] = (
    overview.build_header_section,
    overview.build_winner_section,
    overview.build_no_winner_section,
    sections.build_pareto_section,
    trial_table.build_front_table_section,
    feature_importance.build_feature_section,
    sections.build_history_section,
    sections.build_parameter_section,
    sections.build_curve_section,
    sections.build_cost_section,
    sections.build_timeline_section,
    error_section.build_prediction_error_section,
    probability_section.build_probability_section,
    trial_table.build_trial_table_section,
)


def write_report(studies: Sequence[StoredStudy], out: Path, force: bool = False) -> None:
    """Write the report to `out`. An existing file that is not a report requires `force`."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--out {out} should end in .html.")
    is_report = out.is_file() and out.read_bytes().startswith(_SIGNATURE)
    write_output_file(out, render_report(studies).encode(), force or is_report)


def render_report(studies: Sequence[StoredStudy]) -> str:
    reports = [ReportData(study) for study in studies]
    return render_template(
        "page.html",
        comparison=comparison.build_comparison_section(reports),
        articles={report.study.name: _build_sections(report) for report in reports},
        plotly_js=get_plotlyjs(),
    )


def _build_sections(report: ReportData) -> list[Section]:
    return [section for build in _SECTION_BUILDERS if (section := build(report))]
