"""The section on the winner's errors, from its saved validation predictions."""

import io
from collections.abc import Mapping

import numpy as np

from hpo.data.dataset import Array
from hpo.report.data import ReportData
from hpo.report.figures import prediction_errors
from hpo.report.rendering import FigureGrid, Section, create_figure_section
from hpo.schema import Schema
from hpo.store.artifacts import CorruptModelError

_TITLE = "Where the winner is wrong"
_MAX_TARGETS = 12


def build_prediction_error_section(report: ReportData) -> Section | None:
    winner, dataset = report.winner, report.study.record.data
    if winner is None or dataset is None:
        return None
    try:
        content = report.study.artifacts.read(winner.evidence_name)
    except CorruptModelError:
        message = "The file of the winner's predictions does not match its checksum."
        return create_figure_section(_TITLE, message=message)
    if not content:
        message = "The winner's predictions are not on this disk."
        return create_figure_section(_TITLE, message=message)
    predictions = dict(np.load(io.BytesIO(content)))
    schema = dataset.inputs
    rows = f"{len(predictions['true']):,} validation rows"
    rows += ", before the refit" if winner.refit else ""
    if schema.task == "regression":
        names = [name if isinstance(name, str) else f"target {name}" for name in schema.targets]
        names = names or [report.study.settings.label or "value"]
        return _build_regression_section(predictions, names, rows)
    if schema.is_multi_label:
        table = prediction_errors.list_label_errors(predictions, schema)
        return Section("label_errors", {"title": _TITLE, "caption": f"The {rows}.", "rows": table})
    return _build_classification_section(predictions, schema, rows)


def _build_regression_section(
    predictions: Mapping[str, Array], target_names: list[str], rows_description: str
) -> Section:
    true, predicted = (
        predictions[key].reshape(-1, len(target_names)) for key in ("true", "predicted")
    )
    panels = {
        name: prediction_errors.plot_predicted_against_true(
            true[:, index], predicted[:, index], name
        )
        for index, name in enumerate(target_names[:_MAX_TARGETS])
    }
    sample = " (an even sample)" if len(true) > prediction_errors.MAX_POINTS else ""
    caption = f"The {rows_description}{sample}."
    if len(target_names) > _MAX_TARGETS:
        caption += f" These are the first {_MAX_TARGETS} of {len(target_names):,} targets."
    return create_figure_section(_TITLE, FigureGrid("errors", caption, panels))


def _build_classification_section(
    predictions: Mapping[str, Array], schema: Schema, rows_description: str
) -> Section:
    error_count = np.sum(predictions["true"] != predictions["predicted"])
    caption = f"{error_count:,} wrong of {rows_description}."
    if schema.outputs > prediction_errors.MAX_CLASSES:
        caption += f" These are the {prediction_errors.MAX_CLASSES} classes with the most mistakes."
    context = {
        "title": _TITLE,
        "caption": caption,
        "matrix": prediction_errors.build_confusion_matrix(predictions, schema),
        "examples": prediction_errors.list_misclassified_images(predictions, schema),
    }
    return Section("classification_errors", context)
