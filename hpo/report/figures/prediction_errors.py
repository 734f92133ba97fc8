"""Figures of the winner's errors, from its saved validation predictions."""

import string
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from plotly.utils import image_array_to_data_uri

from hpo.data.dataset import Array
from hpo.formatting import format_value
from hpo.report.figures.axes import NUMBER_FORMAT, Figure
from hpo.report.figures.common import BLUE, GREY, create_panel, format_tick_label, select_evenly
from hpo.schema import Schema

MAX_CLASSES = 40
MAX_POINTS = 2000
_MAX_HEADER_LENGTH = 12


@dataclass(frozen=True)
class ConfusionMatrix:
    class_names: list[str]
    keys: list[str] | None  # letters that head the columns, if the names are too long to
    counts: list[list[int]]  # by true class, then by predicted class
    max_error_count: int


@dataclass(frozen=True)
class MisclassifiedImage:
    image_uri: str
    true_class: str
    predicted_class: str
    confidence: float


def build_confusion_matrix(predictions: Mapping[str, Array], schema: Schema) -> ConfusionMatrix:
    """Count the predictions of the `MAX_CLASSES` classes with the most errors."""
    true, predicted = predictions["true"], predictions["predicted"]
    is_error = true != predicted
    error_counts = np.bincount(np.r_[true[is_error], predicted[is_error]], minlength=schema.outputs)
    indexes = np.sort(np.argsort(-error_counts, kind="stable")[:MAX_CLASSES])
    counts = np.array(
        [np.bincount(predicted[true == index], minlength=schema.outputs) for index in indexes]
    )[:, indexes]
    names = [format_value(schema.classes[index]) for index in indexes]
    keys = None
    if max(map(len, names)) > _MAX_HEADER_LENGTH:
        letters = string.ascii_uppercase
        keys = [*letters, *(f"A{letter}" for letter in letters)][: len(names)]
    max_error_count = int((counts - np.diag(counts.diagonal())).max())
    return ConfusionMatrix(names, keys, counts.tolist(), max_error_count)


def list_label_errors(predictions: Mapping[str, Array], schema: Schema) -> list[dict[str, str]]:
    """Of a multi-label study: a table row for each label, the one with the most errors first."""
    true, predicted = (predictions[key].astype(bool) for key in ("true", "predicted"))
    counts = {
        "rows that have it": true.sum(axis=0),
        "false negatives": (true & ~predicted).sum(axis=0),
        "false positives": (~true & predicted).sum(axis=0),
    }
    return [
        {"label": format_value(schema.classes[index])}
        | {column: f"{values[index]:,}" for column, values in counts.items()}
        for index in np.argsort(-(true != predicted).sum(axis=0), kind="stable")
    ]


def plot_predicted_against_true(true: Array, predicted: Array, target_name: str) -> Figure:
    x, y = (select_evenly(values.tolist(), MAX_POINTS) for values in (true, predicted))
    bounds = [min(x), max(x)]
    marker = {"color": BLUE, "size": 5, "opacity": 0.5}
    traces: list[Figure] = [
        {"mode": "lines", "name": "perfect", "x": bounds, "y": bounds, "line": {"color": GREY}},
        {"mode": "markers", "name": "rows", "x": x, "y": y, "marker": marker},
    ]
    xaxis, yaxis = (
        {"title": {"text": f"{role} {format_tick_label(target_name)}"}, "tickformat": NUMBER_FORMAT}
        for role in ("true", "predicted")
    )
    return create_panel(traces, 360, xaxis=xaxis, yaxis=yaxis)


def list_misclassified_images(
    predictions: Mapping[str, Array], schema: Schema
) -> list[MisclassifiedImage]:
    """List the images that were misclassified with the highest confidence."""
    if "images" not in predictions or not len(predictions["images"]):
        return []
    images = predictions["images"]
    if images.dtype != np.uint8 or images.max() <= 1:
        images = np.nan_to_num(images.astype(np.float32))
        images = ((images - images.min()) * (255 / (np.ptp(images) or 1))).astype(np.uint8)
    examples = []
    for image, row, confidence in zip(
        images, predictions["worst"], predictions["confidence"], strict=True
    ):
        stride = 1 + max(image.shape[:2]) // 256
        image = image[::stride, ::stride]
        uri = image_array_to_data_uri(image[..., :3] if image.shape[2] >= 3 else image[..., 0])
        true, predicted = (
            format_value(schema.classes[predictions[key][row]]) for key in ("true", "predicted")
        )
        examples.append(MisclassifiedImage(uri, true, predicted, float(confidence)))
    return examples
