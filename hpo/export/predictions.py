"""Predictions as lines of text, as JSON and as CSV."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from hpo.errors import UsageError
from hpo.export.spreadsheet import to_csv
from hpo.training.prediction import Predictions, to_shortest_floats


def format_label_lines(predictions: Predictions, with_files: bool) -> str:
    """A line for each row: any ids and file, then the label, separated by tabs."""
    files = [predictions.files] if with_files and predictions.files else []
    rows = zip(*predictions.ids.values(), *files, predictions.labels, strict=True)
    return "\n".join("\t".join(map(_format_cell, row)) for row in rows)


def _format_cell(cell: object) -> str:
    """Without tabs or line breaks. A multi-label or multi-target model's label is a list."""
    text = ",".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    return " ".join(text.replace("\t", " ").splitlines())


def format_json_items(predictions: Predictions) -> str:
    """The items of a JSON array, one row in each line."""
    columns = {"label": predictions.labels, "probabilities": [None] * len(predictions.labels)}
    if predictions.probabilities is not None:
        names = [str(label) for label in predictions.classes]
        rows = to_shortest_floats(predictions.probabilities)
        columns["probabilities"] = [dict(zip(names, row, strict=True)) for row in rows]
    columns = _prepend_identifiers(predictions, columns)
    records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return ",\n".join(f"  {json.dumps(record)}" for record in records)


def encode_csv_chunks(chunks: Iterable[Predictions]) -> Iterator[bytes]:
    for index, predictions in enumerate(chunks):
        yield format_predictions_csv(predictions, has_header=index == 0)


def format_predictions_csv(predictions: Predictions, has_header: bool = True) -> bytes:
    columns: dict[str, Any] = {}
    if predictions.targets:
        names = (f"label of {target}" for target in predictions.targets)
        columns |= dict(zip(names, zip(*predictions.labels, strict=True), strict=True))
    else:
        columns["label"] = predictions.labels
    if predictions.probabilities is not None:
        names = (f"probability of {label}" for label in predictions.classes)
        columns |= dict(zip(names, to_shortest_floats(predictions.probabilities.T), strict=True))
    columns = _prepend_identifiers(predictions, columns)
    return to_csv([list(columns)] * has_header + list(zip(*columns.values(), strict=True)))


def _prepend_identifiers(predictions: Predictions, columns: dict[str, Any]) -> dict[str, Any]:
    columns = {"file": predictions.files} | columns if predictions.files else columns
    if shared_names := predictions.ids.keys() & columns.keys():
        raise UsageError(
            f"--id-column {min(shared_names)!r}: the output has a column of that name. Rename it."
        )
    return predictions.ids | columns
