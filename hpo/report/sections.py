"""The report's figure sections. A builder returns None if it does not apply."""

from hpo.report.data import ReportData
from hpo.report.figures import curves, parameters, pareto, progress, timeline
from hpo.report.figures.axes import is_finite
from hpo.report.figures.common import ScoreSeries, list_score_series
from hpo.report.importance.estimate import list_importances
from hpo.report.rendering import CaptionedFigure, FigureGrid, Section, create_figure_section

_DENSITY_NOTE = " Shading shows how many trials lie there; the best ones have markers."


def _format_caption(series: ScoreSeries, text: str) -> str:
    text += _DENSITY_NOTE * series.report.is_large
    return f"For {series.name}. {text}" if series.report.directions[1:] else text


def build_pareto_section(report: ReportData) -> Section | None:
    if not report.directions[1:] or len(all_series := list_score_series(report)) < 2:
        return None
    caption = "A feasible trial is on the front unless another is as good in every objective, "
    caption += "and better in one."
    figure = FigureGrid("pareto", caption, pareto.plot_objective_pairs(all_series))
    return create_figure_section("The Pareto front", figure)


def build_history_section(report: ReportData) -> Section | None:
    status = "complete" if report.complete or report.infeasible else "pruned"
    figures = []
    for series in list_score_series(report):
        better = "Lower" if series.direction == "minimize" else "Higher"
        caption = _format_caption(series, f"Each {status} trial. {better} is better.")
        figures.append(CaptionedFigure("history", caption, progress.plot_history(series)))
    return create_figure_section("How the score improved", *figures) if figures else None


def build_parameter_section(report: ReportData) -> Section | None:
    if not (report.varied_parameters and (all_series := list_score_series(report))):
        return None
    importances = dict(zip(report.objective_names, list_importances(report), strict=True))
    objectives = []
    for series in all_series:
        importance = importances[series.name]
        names = list(dict.fromkeys([*importance.shares, *report.varied_parameters]))
        text = f"The {series.name} against each parameter, in the trials that used it."
        caption = text + _DENSITY_NOTE * report.is_large
        slices = FigureGrid("slices", caption, parameters.plot_slices(series, names))
        objectives.append((series.name if report.directions[1:] else "", importance, slices))
    parallel = None
    if lines := parameters.build_parallel_coordinates(all_series, names):
        drawn = f"each of the best {parameters.MAX_LINES} trials and a sample of the others"
        highlighted = "the Pareto front is" if report.front else "the best are"
        caption = f"A line for {drawn if report.is_large else 'each trial'}; {highlighted} orange."
        parallel = CaptionedFigure("parallel", caption, lines)
    return Section("parameters", {"objectives": objectives, "parallel": parallel})


def build_curve_section(report: ReportData) -> Section | None:
    if not any(is_finite(score) for trial in report.trials for score in trial.curve.values()):
        return None
    caption = "A cross marks where a trial was pruned."
    if report.fold_count > 1:
        caption += " Each score covers all folds so far."
    if report.is_large:
        caption += f" Drawn are the winner and up to {curves.MAX_CURVES} trials of each state."
    figures = [CaptionedFigure("curves", caption, curves.plot_learning_curves(ScoreSeries(report)))]
    if report.winner and report.winner.trial.log.training_loss:
        caption = "The winner's loss on a sample of the training rows, and on the validation rows."
        if report.fold_count > 1:
            caption += " Each point is one fold's network, at the end of its training."
        else:
            caption += " A validation loss that rises while the other falls means overfitting."
        losses = curves.plot_losses(report, report.winner.trial)
        figures.append(CaptionedFigure("losses", caption, losses))
    return create_figure_section("Learning curves", *figures)


def build_cost_section(report: ReportData) -> Section | None:
    series = ScoreSeries(report)
    if not any(trial.parameters for trial in series.scored):
        return None
    caption = "A trial is on the Pareto front if no smaller model scores as well."
    figure = FigureGrid("costs", _format_caption(series, caption), pareto.plot_costs(series))
    return create_figure_section("Score against size and time", figure)


def build_timeline_section(report: ReportData) -> Section | None:
    if not any(trial.worker for trial in report.trials):
        return None
    caption = "A bar for each trial. Pauses between runs are left out."
    figure = CaptionedFigure("timeline", caption, timeline.plot_timeline(report))
    return create_figure_section("What the workers did", figure)
