"""The rows of sums and averages that a spreadsheet has below its data."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from hpo.data.cells import factorize_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.number_syntax import parse_number
from hpo.data.numbers import require_numbers
from hpo.data.table import Table
from hpo.errors import UsageError

_MAX_TRAILING_ROWS = 4
_MIN_ROWS_FOR_UNNAMED = 10
_MAX_COLUMNS = 100  # that are summed
_TITLE = re.compile(
    r"(?i)\s*(grand |overall )?"
    r"(tota+l\w*|sum|summe|somme|suma|gesamt\w*|average|mean|итого|[合总總][计計])\W*"
)


@dataclass
class EarlierRows:
    """What `remove_totals` needs to know about the chunks before a table's last one."""

    row_count: int = 0
    titles: set[tuple[str, object]] = field(default_factory=set)  # with their columns' names
    # By column. A sum is NaN if a cell is no number.
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: Counter[str] = field(default_factory=Counter)
    peaks: dict[str, float] = field(default_factory=dict)

    def add_chunk(self, table: Table) -> None:
        self.row_count += len(table)
        for name, cells in table.columns.items():
            if isinstance(cells[0], str):
                self.titles.update((name, cell) for cell in set(cells) if _TITLE.fullmatch(cell))
        for name, cells in list(table.columns.items())[:_MAX_COLUMNS]:
            if math.isnan(self.sums[name]):
                continue
            if (numbers := _read_numbers(cells, table.decimal)) is None:
                self.sums[name] = math.nan
                continue
            self.peaks.setdefault(name, _find_peak(numbers))
            self.sums[name] += numbers[np.isfinite(numbers)].sum()
            self.counts[name] += np.isfinite(numbers).sum()


def remove_totals(table: Table, earlier: EarlierRows | None = None) -> Table:
    """`table` without its last rows, if the first of them has the sums of the rows above."""
    for row in range(max(2, len(table) - _MAX_TRAILING_ROWS), len(table)):
        if _is_totals_row(table, row, earlier or EarlierRows()):
            note = f"Rows of totals left out at the end of {table.origin}: {len(table) - row}."
            return replace(table.select_rows(slice(row)), notes=(*table.notes, note))
    return table


def _is_totals_row(table: Table, row: int, earlier: EarlierRows) -> bool:
    """With a title such as `Total`, one matching column decides. Without, most must match."""
    columns = list(table.columns.items())
    has_title = any(
        isinstance(cells[row], str)
        and _TITLE.fullmatch(cells[row])
        and cells[row] not in cells[:row]
        and (name, cells[row]) not in earlier.titles
        for name, cells in columns
    )
    if not has_title and earlier.row_count + row < _MIN_ROWS_FOR_UNNAMED:
        return False
    match_count = numeric_count = 0
    for name, cells in columns[:_MAX_COLUMNS]:
        cell = cells[row]
        is_titled_number = has_title and isinstance(cell, str) and parse_number(cell.strip())
        if not (is_numeric(cells) or is_titled_number) or math.isnan(earlier.sums[name]):
            continue
        if (numbers := _read_numbers(cells[: row + 1], table.decimal)) is None:
            continue
        numeric_count += 1
        total, above = numbers[-1], numbers[:-1]
        # A column's sum usually exceeds its first cells, which spares summing an ordinary row.
        if not has_title and not abs(total) > earlier.peaks.get(name, _find_peak(above)):
            continue
        above = above[np.isfinite(above)]
        if (count := earlier.counts[name] + len(above)) and total:
            candidates = (earlier.sums[name] + above.sum()) / np.array([1, count][: 1 + has_title])
            match_count += any(np.isclose(total, candidates, 5e-3 if has_title else 1e-4))
    return match_count >= (1 if has_title else max(2, numeric_count / 2))


def _find_peak(numbers: Array) -> float:
    return float(np.fmax.reduce(np.abs(numbers[:1000]), initial=0))


def _read_numbers(cells: Array, decimal: str) -> Array | None:
    if is_numeric(cells):
        return cells
    try:
        return require_numbers(factorize_cells(cells), "", decimal).values
    except UsageError:
        return None
