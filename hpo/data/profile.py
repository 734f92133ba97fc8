"""The distribution of each input over the rows that some fold trains on. It reads no label."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo.column import Column
from hpo.schema import Schema

type _Array = NDArray[Any]

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 500, 20_000
_SAMPLE_VALUES = 2_000_000
# Each runtime computes a date's sines and cosines with its own rounding errors. Values that differ
# only by those must be equal, or else a bin between them would amplify the errors.
_PHASE_DECIMALS = 3


@dataclass(frozen=True)
class NumericProfile:
    index: int  # in a row of `Dataset.x`
    values: _Array  # the distinct ones, sorted; empty if all are missing
    shares: _Array  # of each value among the rows that have one
    missing_share: float

    @functools.cached_property
    def mean(self) -> float:
        return float(self.shares @ self.values)

    @functools.cached_property
    def deviation(self) -> float:
        return float(np.sqrt(self.shares @ (self.values - self.mean) ** 2))

    def compute_quantiles(self, levels: _Array, shares: _Array | None = None) -> _Array:
        """Each is one of `values`. `shares` replaces their frequencies."""
        positions = np.cumsum(self.shares if shares is None else shares).searchsorted(levels)
        return np.asarray(self.values.take(positions, mode="clip"))


@dataclass(frozen=True)
class CategoryProfile:
    column: Column
    start: int  # of the column's inputs in a row of `Dataset.x`
    shares: _Array  # of each one-hot input

    @property
    def count(self) -> int:
        """Of the categories, with the one for any other or no value."""
        return len(self.shares) + self.column.indexed_count


@dataclass(frozen=True)
class InputProfile:
    numbers: tuple[NumericProfile, ...]
    categories: tuple[CategoryProfile, ...]


def compute_profile(x: _Array, schema: Schema, rows: _Array) -> InputProfile:
    """From a seeded sample of `rows`, whose inputs must be flat."""
    count = np.clip(_SAMPLE_VALUES // x.shape[1], _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    sample = x[np.random.default_rng(0).permutation(rows)[:count]]
    is_numeric, categories, start = np.ones(x.shape[1], bool), [], 0
    is_phase = np.zeros(x.shape[1], bool)
    for column in schema.columns:
        if column.periods:
            is_phase[start + 1 : start + column.width] = True
        if column.categories is not None:
            is_numeric[start : start + column.width] = False
            shares = sample[:, start : start + column.one_hot_width].mean(0)
            categories.append(CategoryProfile(column, start, shares))
        start += column.width
    numbers = []
    for index in np.flatnonzero(is_numeric).tolist():
        number = _compute_numeric_profile(index, sample[:, index], is_phase[index])
        if len(number.values) < 2 and len(sample) < len(rows):  # it may have missed a rare value
            number = _compute_numeric_profile(index, x[rows, index], is_phase[index])
        numbers.append(number)
    return InputProfile(tuple(numbers), tuple(categories))


def _compute_numeric_profile(index: int, cells: _Array, is_phase: bool) -> NumericProfile:
    present = cells[~np.isnan(cells)].astype(np.float64)
    values, counts = np.unique(
        present.round(_PHASE_DECIMALS) if is_phase else present, return_counts=True
    )
    return NumericProfile(
        index, values, counts / max(1, len(present)), 1 - len(present) / len(cells)
    )
