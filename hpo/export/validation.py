"""A model's predictions on the validation rows, as CSV."""

import io
from typing import Any

import numpy as np

from hpo.errors import HpoError
from hpo.export.spreadsheet import to_csv
from hpo.schema import Schema
from hpo.training.prediction import to_shortest_floats


def format_validation_csv(evidence: bytes, schema: Schema) -> bytes:
    """In the order of the user's file. `evidence` is from `serialize_validation_results`."""
    stored = np.load(io.BytesIO(evidence))
    if "row_ids" not in stored:
        raise HpoError(
            "hpo 0.3.0 trained this model, and stored no row numbers with its predictions. "
            "To train the leaders again, start a new study with --from."
        )
    order = np.argsort(stored["row_ids"], kind="stable")
    row_ids = stored["row_ids"][order]
    columns: dict[str, Any] = {"row" if row_ids.dtype.kind == "i" else "file": row_ids.tolist()}
    suffixes = [f" of {target}" for target in schema.targets] or [""]
    for key, name in (("true", "true label"), ("predicted", "label")):
        values = stored[key][order].reshape(len(order), -1).T
        if schema.has_exclusive_classes:
            values = np.array(schema.classes, object)[values]
        cells = values.tolist() if schema.classes else to_shortest_floats(values)
        columns |= zip((name + suffix for suffix in suffixes), cells, strict=True)
    if schema.classes:
        names = (f"probability of {label}" for label in schema.classes)
        columns |= zip(names, to_shortest_floats(stored["outputs"][order].T), strict=True)
    return to_csv([list(columns), *zip(*columns.values(), strict=True)])
