"""Converting the user's values to arrays."""

import math
from typing import Any

import numpy as np

from hpo.data.cells import is_numeric
from hpo.data.dataset import Array
from hpo.data.limits import check_memory
from hpo.data.table import convert_series
from hpo.errors import UsageError


def convert_array(values: Any, origin: str) -> Array:
    if hasattr(values, "toarray"):  # a sparse matrix
        check_memory(math.prod(values.shape) * values.dtype.itemsize, origin)
        values = values.toarray()
    try:
        return convert_series(values)
    except ValueError as error:
        raise UsageError(f"{origin}: every row should have the same shape.") from error


def to_numeric_rows(values: Array, origin: str) -> Array:
    """An array of rows as numbers; a flat array has one number per row."""
    if not is_numeric(values):
        check_memory(8 * values.size, origin)
        try:
            if values.dtype.kind not in "OUS":
                raise TypeError(f"they are {values.dtype}")
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{origin}: the inputs should be numbers ({error}). Give text as a table's columns."
            ) from error
    return values[:, None] if values.ndim == 1 else values
