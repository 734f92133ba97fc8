"""From a table's columns to a network's inputs."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from hpo.column import Column
from hpo.data.categories import match_categories
from hpo.data.cells import clear_missing, factorize_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.dates import require_dates
from hpo.data.limits import check_memory
from hpo.data.numbers import clear_infinities, require_numbers
from hpo.data.precision import check_range, compute_center
from hpo.data.table import Table
from hpo.data.vectors import parse_vectors
from hpo.errors import UsageError

_BLOCK_ROWS = 8192


def read_column(table: Table, column: Column) -> Array:
    """Numbers, seconds since 1970 or vectors, with NaN if missing; or categories, with ""."""
    if (values := table.parsed_columns.get(column)) is None:
        if column.categories is None:
            values = clear_infinities(_read_numbers(table, column))
        else:
            cells = clear_missing(table[column.name], column.missing)
            values = match_categories(cells, column)
        table.parsed_columns[column] = values
    check_range(values, table.locate_column(column.name))
    return values


def _read_numbers(table: Table, column: Column) -> Array:
    location = table.locate_column(column.name)
    if column.length:
        vectors = parse_vectors(table[column.name], column.length, location)
        return clear_missing(vectors, column.missing)
    values = clear_missing(table[column.name], column.missing)
    if column.kind == "date":
        date_format = table.date_format or column.date_format
        return require_dates(factorize_cells(values), location, date_format, column.date_order)
    if is_numeric(values):
        return values
    decimal = column.decimal if table.is_decimal_assumed and column.decimal else table.decimal
    numbers = require_numbers(factorize_cells(values), location, decimal)
    # Without its sign in training, a percentage may have been a fraction.
    if numbers.unit not in ("", column.unit) and (column.unit or numbers.unit == "%"):
        raise UsageError(
            f"{location} has the unit {numbers.unit!r}, but in training it had "
            f"{repr(column.unit) if column.unit else 'none'}. Write the numbers as in training."
        )
    return numbers.values


def describe_unknown_categories(table: Table, columns: Sequence[Column]) -> list[str]:
    """A note for each column with text that is in none of its categories."""
    return [
        f"{table.locate_column(column.name)} has values that the model does not know, such as "
        f"{min(unknown)!r}. They count as empty."
        for column in columns
        if column.categories is not None
        and (unknown := set(read_column(table, column)) - {"", *column.categories})
    ]


def compute_table_center(table: Table, columns: Sequence[Column], rows: Array) -> Array:
    """`compute_center` for each input that `encode_table` returns."""
    offsets = get_column_offsets(columns)
    center = np.zeros(offsets[-1])
    for column, offset in zip(columns, offsets, strict=False):
        if column.categories is None:
            inputs = slice(offset, offset + (column.length or 1))
            center[inputs] = compute_center(read_column(table, column), rows)
    return center


def get_column_offsets(columns: Sequence[Column]) -> list[int]:
    """The index of each column's first input in an encoded row, and then the row's width."""
    return list(itertools.accumulate((column.width for column in columns), initial=0))


def encode_table(
    table: Table, columns: Sequence[Column], dtype: DTypeLike, center: Array | None = None
) -> Array:
    """One row of inputs for each of the table's, with text one-hot and `center` subtracted."""
    *offsets, width = get_column_offsets(columns)
    hint = "Use fewer rows, or --drop columns."
    check_memory(np.dtype(dtype).itemsize * len(table) * width, table.origin, hint)
    values = []
    for column, offset in zip(columns, offsets, strict=True):
        cells = read_column(table, column)
        if column.categories is not None:
            indices = {category: index for index, category in enumerate(column.categories, 1)}
            cells = np.fromiter(
                map(indices.get, cells, itertools.repeat(0), strict=False), np.int32, len(cells)
            )
        else:
            cells = cells.reshape(len(table), column.length or 1)
            if center is not None and (shift := center[offset : offset + cells.shape[1]]).any():
                cells = np.subtract(cells, shift, dtype=np.float64)
            if column.periods:
                cells = _append_phases(cells.astype(np.float32), column.periods)
        values.append(cells)
    x = np.zeros((len(table), width), dtype)
    for start in range(0, len(x), _BLOCK_ROWS):  # blocks that stay in the CPU cache
        rows = slice(start, start + _BLOCK_ROWS)
        for column, offset, cells in zip(columns, offsets, values, strict=True):
            if column.categories is None:
                x[rows, offset : offset + cells.shape[1]] = cells[rows]
            else:
                codes, limit = cells[rows], column.one_hot_width
                inputs = offset + np.minimum(codes, limit)
                x[rows][np.arange(len(codes)), inputs] = np.where(codes < limit, 1, codes)
    return x


def _append_phases(seconds: Array, periods: Sequence[int]) -> Array:
    """Computed from the centred float32 seconds, as the exported model does."""
    lengths = np.array(periods, np.float32)
    angles = seconds % lengths * (math.tau / lengths)
    return np.hstack([seconds, np.sin(angles), np.cos(angles)])
