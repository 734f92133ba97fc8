"""What each column of a table means for training: its kind, or why it is left out."""

import math
import re
from typing import Any

import numpy as np

from hpo.column import Column
from hpo.data.categories import BASE_CATEGORIES, build_vocabulary
from hpo.data.cells import Cells, clear_missing, factorize_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.dates import UnclearDatesError, are_compact_dates, choose_periods, detect_dates
from hpo.data.number_syntax import MISSING_WORDS
from hpo.data.numbers import Numbers, clear_infinities, detect_numbers
from hpo.data.progress import report_progress
from hpo.data.rules import RULES
from hpo.data.table import UNNAMED_PREFIX, Table, format_names
from hpo.data.vectors import detect_vector_length, has_list_cells, parse_vectors
from hpo.errors import UsageError
from hpo.settings.data import DataSource
from hpo.settings.study import format_flag

# Budgets in rows times one-hot categories: one that the text columns divide evenly, and one more.
_BASE_ONE_HOT_CELLS, _SPARE_ONE_HOT_CELLS = 120_000_000, 64_000_000
_MIN_ONE_HOT_COUNT, _MAX_ONE_HOT_COUNT = 8, 5000
_MIN_ID_VALUES = 20  # up to so many distinct values do not indicate an id
_MIN_EXPECTED_REPEATS = 8
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|idx|key|no|nr|row))\W*$|[a-z]I[dD]$")
_ID_SUFFIX = re.compile(r"[A-Z]{3}ID$|(?i:(patient|user|customer|sample|order|record)(id|no))$")
_TIME_NAME = re.compile(r"(?i)year|time|date|day|week|month|hour|\bage\b")
_SERIAL_DAYS = range(20_000, 60_000)  # 1954 to 2064, as spreadsheets count days
_PADDED_CODE = re.compile(r"[0\uff10]\d+")
_HINT = ", or name it with --missing, or the column with --categorical or --drop"
_CONSTANT, _EMPTY, _ROW_ID = "constant", "empty", "a row id"

type _Choice = tuple[Column | None, str | None]  # the column, and any reason not to use it


def choose_columns(
    table: Table, source: DataSource, rows: Array, notes: list[str]
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The feature columns as learned from `rows`, and why each other but the label is left out."""
    left_out = dict.fromkeys(table.require_columns(source.drop), "named with --drop")
    for field in ("group", "time_column", "sample_weight"):
        if name := getattr(source, field):
            left_out[table.require_column(name)] = f"named with {format_flag(field)}"
    label = table.require_column(source.label) if source.label else None
    chooser = _ColumnChooser(table, source, rows)
    columns: list[Column] = []
    for name in table.columns:
        if name == label or name in left_out:
            continue
        report_progress(f"reading the column {name!r}")
        column, reason = chooser.choose_column(name)
        is_pixel = reason == _EMPTY and source.image_shape and not name.startswith(UNNAMED_PREFIX)
        is_forced = name in chooser.requested or reason == _CONSTANT or is_pixel
        if column is None or (reason and not is_forced):
            left_out[name] = reason or _EMPTY
            override = " (--keep overrides)" if column else ""
            chooser.add_finding(f"Left out as {reason}{override}", name)
            continue
        if reason == _CONSTANT and not source.image_shape:
            chooser.add_finding("Constant, so of no effect", name)
        elif _ID_NAME.search(name) and not source.group and not is_forced:
            notes.append(f"{name!r} is used as a feature. If it names a subject, use --group.")
        if column.kind != "number":
            plural = "categories" if column.kind == "category" else f"{column.kind}s"
            chooser.add_finding(f"Read as {plural}", name)
        columns.append(column)
    notes += [f"{finding}: {format_names(names)}." for finding, names in chooser.findings.items()]
    if not columns:
        raise UsageError(" ".join([f"{table.origin} has no column to learn from.", *notes]))
    return tuple(columns), left_out


class _ColumnChooser:
    def __init__(self, table: Table, source: DataSource, rows: Array) -> None:
        self._table, self._source, self._rows = table, source, rows
        self._interprets_cells = RULES.get().interprets_cells
        categorical = table.require_columns(source.categorical)
        self._categorical = categorical | table.categorical_names
        self._kept = table.require_columns(source.keep)
        self.requested = self._kept | categorical
        self.findings: dict[str, list[str]] = {}  # a note's text, and its columns
        self._base_count, self._spare_count = BASE_CATEGORIES, 0  # of one-hot categories
        if self._interprets_cells:
            text_count = sum(
                name in self._categorical or not is_numeric(values)
                for name, values in table.columns.items()
            )
            base_count = _BASE_ONE_HOT_CELLS // (len(table) * max(1, text_count))
            self._base_count = min(BASE_CATEGORIES, max(_MIN_ONE_HOT_COUNT, base_count))
            self._spare_count = _SPARE_ONE_HOT_CELLS // len(table)

    def add_finding(self, finding: str, name: str) -> None:
        self.findings.setdefault(finding, []).append(name)

    def choose_column(self, name: str) -> _Choice:
        table, values = self._table, self._table.columns[name]
        is_interpreted = self._interprets_cells and name not in self._categorical
        if is_interpreted and not is_numeric(values):
            if choice := self._choose_vector(name, values):
                return choice
            if has_list_cells(values):
                return None, "lists that are not numbers of one length"
        values = clear_missing(values, self._source.missing)
        if is_numeric(values) and name not in self._categorical:
            return self._choose_number(name, Numbers(values, table.decimal))
        cells = factorize_cells(values)
        if is_interpreted and (choice := self._choose_date(name, cells, self._source.date_format)):
            return choice
        are_codes = is_interpreted and name not in self._kept and _are_padded_codes(cells)
        if name not in self._categorical and not are_codes:
            numbers = detect_numbers(cells, table.locate_column(name), table.decimal, _HINT)
            if numbers:
                return self._choose_number(name, numbers)
        return self._choose_category(name, values, cells)

    def _build_column(self, name: str, placeholders: tuple[str, ...] = (), **fields: Any) -> Column:
        if placeholders:
            self.add_finding(f"Read with {format_names(placeholders)} as missing", name)
        missing = (*self._source.missing, *placeholders)
        return Column(
            name=name, missing=missing, format_version=1 + self._interprets_cells, **fields
        )

    def _choose_vector(self, name: str, values: Array) -> _Choice | None:
        if not (length := detect_vector_length(values)):
            return None
        try:
            vectors = parse_vectors(values, length, name)
        except UsageError:
            return None
        column = self._build_column(name, length=length)
        self._table.parsed_columns[column] = clear_infinities(
            clear_missing(vectors, column.missing)
        )
        return column, None

    def _choose_date(self, name: str, cells: Cells, date_format: str | None) -> _Choice | None:
        try:
            dates = detect_dates(cells, self._table.locate_column(name), date_format)
        except UnclearDatesError as error:
            if name in self._kept:
                raise
            return None, f"unclear dates ({error.detail}; give --date-format)"
        if dates is None:
            return None
        column = self._build_column(
            name,
            dates.placeholders,
            periods=choose_periods(dates.seconds[self._rows]),
            date_format=dates.date_format,
            date_order=dates.order,
        )
        self._table.parsed_columns[column] = dates.seconds
        return column, _find_degeneracy(dates.seconds[self._rows])

    def _choose_number(self, name: str, numbers: Numbers) -> _Choice:
        may_be_dates = self._interprets_cells and are_compact_dates(numbers.values)
        if may_be_dates and (
            choice := self._choose_date(name, factorize_cells(numbers.values), "%Y%m%d")
        ):
            return choice
        values = clear_infinities(numbers.values)
        if values is not numbers.values:
            self.add_finding("Read with infinite values as missing", name)
        column = self._build_column(
            name, numbers.placeholders, unit=numbers.unit, decimal=numbers.decimal
        )
        self._table.parsed_columns[column] = values
        training = values[self._rows].astype(np.float64, copy=False)
        if reason := _find_degeneracy(training):
            return column, reason
        if np.fmin.reduce(training) == np.fmax.reduce(training):
            self.add_finding("Read as flags, with 0 for an empty cell", name)
        elif _is_row_id(name, values, training):
            return column, _ROW_ID
        if "date" in name.lower() and np.isin(np.trunc(training), _SERIAL_DAYS).mean() > 0.5:
            self.add_finding("Read as numbers, which may be dates that lost their format", name)
        if (sentinel := _find_sentinel(training)) is not None:
            self.add_finding(f"If {sentinel:g} marks no value, add --missing {sentinel:g}", name)
        return column, None

    def _choose_category(self, name: str, values: Array, cells: Cells) -> _Choice:
        counts = np.bincount(cells.codes[self._rows])
        value_count = np.count_nonzero(counts)
        are_row_names = (
            self._interprets_cells and name.startswith(UNNAMED_PREFIX) and counts.max() == 1
        )
        are_ids = are_row_names or value_count > max(_MIN_ID_VALUES, len(self._rows) / 2)
        if are_ids and name not in self.requested:
            return Column(name=name), "ids or free text"
        max_count = min(_MAX_ONE_HOT_COUNT, self._base_count + self._spare_count)
        vocabulary = build_vocabulary(values, cells, self._rows, max_count)
        if not vocabulary.categories:
            return None, _EMPTY
        self._spare_count -= len(vocabulary.categories[self._base_count : max_count])
        if vocabulary.indexed_count:
            finding = f"Only the model tabular uses more than the {max_count:,} commonest values"
            self.add_finding(finding, name)
        if variant := vocabulary.variant:
            self.add_finding(f"Spellings such as {variant!r} count as the commonest one", name)
        if share := vocabulary.rare_share:
            self.add_finding(f"Rare values, in {share:.1%} of training rows, count as empty", name)
        column = self._build_column(
            name,
            categories=vocabulary.categories,
            indexed_count=vocabulary.indexed_count,
            spellings=vocabulary.spellings,
        )
        return column, _CONSTANT if value_count == 1 else None


def _are_padded_codes(cells: Cells) -> bool:
    return any(map(_PADDED_CODE.fullmatch, cells.distinct)) and all(
        text.isalnum() or text.lower() in MISSING_WORDS for text in cells.distinct
    )


def _find_degeneracy(training: Array) -> str | None:
    """A column that has one value or none is not constant: it is a flag."""
    if np.isnan(minimum := np.fmin.reduce(training)):
        return _EMPTY
    return _CONSTANT if (training == minimum).all() else None


def _is_row_id(name: str, values: Array, training: Array) -> bool:
    if name.startswith("__index_level_"):  # a DataFrame's index, as Parquet stores it
        return True
    present = training[~np.isnan(training)]
    if (present != present.round()).any():
        return False
    detects_counters = RULES.get().interprets_cells and not _TIME_NAME.search(name)
    may_count = len(values) > _MIN_ID_VALUES and (detects_counters or values[0] in (0, 1))
    if may_count and (np.diff(values) == 1).all():
        return True
    is_named = _ID_NAME.search(name) or name.startswith(UNNAMED_PREFIX)
    if is_named or (detects_counters and _ID_SUFFIX.search(name)):
        return len(np.unique(present)) > 0.9 * len(present)
    # A counter, though shuffled or with gaps, repeats far less than measurements of its range do.
    count, extent = len(present), np.ptp(present) + 1
    expected_repeats = count + extent * math.expm1(-count / extent)
    return bool(
        detects_counters
        and extent > 0.9 * count
        and expected_repeats >= _MIN_EXPECTED_REPEATS
        and count - len(np.unique(present)) < expected_repeats / 10
    )


def _find_sentinel(training: Array) -> float | None:
    """A recurring extreme such as -200 or 9999, which lies far from all other values."""
    for extreme in (np.fmin.reduce(training), np.fmax.reduce(training)):
        if extreme.is_integer() and (extreme < 0 or set(f"{extreme:.0f}") == {"9"}):
            others = training[np.abs(training - extreme) > 0]
            is_recurring = np.count_nonzero(training == extreme) > 2
            if is_recurring and len(others) and np.abs(others - extreme).min() > np.ptp(others) > 0:
                return float(extreme)
    return None
