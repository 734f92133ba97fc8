"""The weight of each row in the loss and in the scores."""

from collections.abc import Sequence

import numpy as np

from hpo.data.dataset import Array
from hpo.data.numbers import parse_numbers
from hpo.data.parts import Part
from hpo.data.splits import Split
from hpo.data.table import Table
from hpo.errors import UsageError


def read_part_weights(part: Part, column: str | None, is_required: bool) -> Array | None:
    """The part's own weights, or those in its `column`, which may be absent unless required."""
    weights, location, decimal = part.weights, f"{part.origin}: sample_weight", "."
    if column and isinstance(table := part.x, Table):
        if is_required or table.find_column(column):
            weights, location, decimal = table[column], table.locate_column(column), table.decimal
    elif column and is_required and weights is None:
        raise UsageError(f"--sample-weight names a column, but {part.origin} is not a table.")
    if weights is None:
        return None
    if weights.shape not in ((len(part.labels),), (len(part.labels), 1)):
        raise UsageError(
            f"{location} should have one number for each of {len(part.labels):,} rows, not the "
            f"shape {weights.shape}."
        )
    numbers = np.asarray(parse_numbers(weights.ravel(), location, decimal, required=True), float)
    if (is_invalid := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        row = is_invalid.argmax()
        raise UsageError(
            f"{location} should be finite and at least 0, but is {numbers[row]:g} in row {row + 1}."
        )
    return numbers


def join_weights(parts: Sequence[Part], split: Split) -> Array | None:
    """The weights of all rows, with a mean of 1 over the training rows. The default is 1."""
    if all(part.weights is None for part in parts):
        return None
    weights = np.concatenate(
        [np.ones(len(part.labels)) if part.weights is None else part.weights for part in parts]
    )
    sides = [split.test, *(rows for fold in split.folds for rows in fold)]
    if not all(weights[rows].any() for rows in sides if len(rows)):
        raise UsageError("sample_weight is 0 for every training, validation or test row.")
    return np.asarray(weights / weights[split.training_rows].mean(), np.float32)
