"""The section on the winner's probabilities: precision against recall, and calibration."""

from collections.abc import Mapping

import numpy as np

from hpo.data.dataset import Array
from hpo.formatting import format_value
from hpo.report.data import ReportData
from hpo.report.figures.probabilities import plot_calibration, plot_precision_recall
from hpo.report.rendering import FigureGrid, Section, create_figure_section
from hpo.report.validation_results import find_threshold, find_validation_results
from hpo.schema import Schema

_MAX_CLASSES = 3


def build_probability_section(report: ReportData) -> Section | None:
    winner, dataset = report.winner, report.study.record.data
    if not (winner and dataset and dataset.inputs.classes):
        return None
    results = dict(find_validation_results(report.study, winner))
    if "outputs" not in results:
        return None
    schema, outputs = dataset.inputs, results["outputs"]
    weights = results.get("weights", np.ones(len(outputs))).astype(np.float64)
    true, predicted = (_encode_one_hot(results, key, schema) for key in ("true", "predicted"))
    names = list(map(format_value, schema.classes))
    caption = "Each point of a curve is a threshold on that class's probability, on the "
    caption += f"{len(outputs):,} validation rows."
    if is_binary := schema.has_exclusive_classes and schema.outputs == 2:
        threshold = find_threshold(report.study, winner) or 0.5
        caption += f" The model predicts “{names[1]}” above {threshold:.4g}."
        indices = [1, 0] if true[:, 0].mean() < 0.4 else [1]  # the rarer class is of interest
    else:
        errors = (true != predicted).sum(0) / np.maximum((true | predicted).sum(0), 1)
        indices = np.argsort(-errors, kind="stable")[:_MAX_CLASSES].tolist()
        if schema.outputs > _MAX_CLASSES:
            caption += f" These are the {_MAX_CLASSES} classes with the lowest F1."
    curves = {
        names[index]: plot_precision_recall(
            true[:, index], predicted[:, index], outputs[:, index], weights
        )
        for index in indices
    }
    if is_binary:
        title, events = f"the probability of “{names[1]}”", (true[:, 1], outputs[:, 1], weights)
    elif schema.is_multi_label:
        row_weights = np.repeat(weights, schema.outputs)
        title, events = (
            "the probability of each label",
            (true.ravel(), outputs.ravel(), row_weights),
        )
    else:
        is_correct = outputs.argmax(1) == results["true"]
        title, events = "the most probable class", (is_correct, outputs.max(1), weights)
    calibration_caption = "Rows are grouped by probability. A calibrated model lies on the "
    calibration_caption += "diagonal, within the bars, which are 95% intervals."
    return create_figure_section(
        "Precision, recall and calibration",
        FigureGrid("precision", caption, curves),
        FigureGrid("calibration", calibration_caption, {title: plot_calibration(*events)}),
    )


def _encode_one_hot(results: Mapping[str, Array], key: str, schema: Schema) -> Array:
    labels = results[key]
    return labels > 0 if schema.is_multi_label else labels[:, None] == np.arange(schema.outputs)
