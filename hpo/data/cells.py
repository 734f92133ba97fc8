"""A column's cells as text, and the marks for missing ones."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpo.data.dataset import Array
from hpo.data.rules import RULES
from hpo.errors import UsageError

_TRAILING_ZEROS = re.compile(r"(?<=\d)[.,]0+$")


class Cells(NamedTuple):
    distinct: list[str]  # sorted, with "" for a missing cell
    codes: Array  # each row's index in `distinct`

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def describe_first(self, is_selected: Sequence[bool] | Array) -> str:
        """The first row whose cell is among the selected `distinct`, for a message."""
        row = int(np.asarray(is_selected)[self.codes].argmax())
        return f"row {row + 1} has {self.distinct[self.codes[row]][:60]!r}"


def is_numeric(values: Array) -> bool:
    return values.dtype.kind in "biuf"


def _format_cell(value: object) -> str:
    """One cell as text. A DataFrame turns 1 into 1.0 when its column has a missing value."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return " ".join(value.split())
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return ""
    return str(value).removesuffix(".0")


def factorize_cells(values: Array) -> Cells:
    cells = (
        values.astype("datetime64[us]").tolist() if values.dtype.kind == "M" else values.tolist()
    )
    try:
        unique_cells = set(cells)
    except TypeError:  # lists
        unique_cells = set(cells := list(map(_format_cell, cells)))
    try:
        texts = RULES.get().normalize_texts(list(map(_format_cell, unique_cells)))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"The cell {error.object!r:.60} is not UTF-8. Decode the bytes to text first."
        ) from error
    distinct = sorted(set(texts))
    text_indices = {text: index for index, text in enumerate(distinct)}
    codes = dict(zip(unique_cells, map(text_indices.__getitem__, texts), strict=True))
    return Cells(distinct, np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)))


def format_cells(values: Array) -> Array:
    distinct, codes = factorize_cells(values)
    return np.array(distinct, object)[codes]


def clear_missing(values: Array, markers: Sequence[str]) -> Array:
    """`values` with NaN or "" in place of each of `markers`."""
    if not markers:
        return values
    if is_numeric(values):
        for marker in markers:
            with contextlib.suppress(ValueError):
                values = np.where(values == float(marker.replace(",", ".")), np.nan, values)
        return values
    keys = {_TRAILING_ZEROS.sub("", marker.strip().casefold()) for marker in markers}
    distinct, codes = factorize_cells(values)
    texts = ["" if _TRAILING_ZEROS.sub("", text.casefold()) in keys else text for text in distinct]
    return np.array(texts, object)[codes]
