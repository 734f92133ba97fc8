"""A table in chunks, each read as it would be within the whole file.

A cell's meaning can depend on distant cells: one 31/01/2024 proves the order of 02/03/2024, and
one 3,5 the decimal mark of 1,200. So a first pass collects a bounded set of such cells for each
column, and the second parses every chunk together with them.
"""

import contextvars
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hpo.column import Column
from hpo.data.cells import clear_missing, factorize_cells, is_numeric
from hpo.data.features import read_column
from hpo.data.number_syntax import find_decimal_marks, parse_number
from hpo.data.readers.tables import read_table_chunks
from hpo.data.readers.totals import EarlierRows, remove_totals
from hpo.data.rules import RULES, ReadingRules
from hpo.data.table import Table
from hpo.errors import UsageError
from hpo.settings.table_format import TableFormat

_MAX_CONTEXT_CELLS = 50_000  # of one column: the days of over a century
_ISO_DATE_OR_TIME = re.compile(r"(^\d{4}-\d\d-\d\d|\d\d?:).*")
_ROW_NUMBER = re.compile(r"(?<= row )\d+")


@dataclass
class _Scan:
    # By column, for each kind of spelling: the first cell that has it, and that cell's row.
    context: dict[Column, dict[Hashable, tuple[str, int]]] = field(default_factory=dict)
    plain_names: set[str] = field(default_factory=set)  # of columns that some chunk has as numbers
    row_count: int = 0  # without totals
    notes: tuple[str, ...] = ()

    def add_chunk(self, table: Table, columns: Sequence[Column]) -> None:
        for column in columns:
            values = table[column.name]
            if is_numeric(values):
                self.plain_names.add(column.name)
            elif column.kind in ("number", "date"):
                spellings = self.context.setdefault(column, {})
                cells = factorize_cells(clear_missing(values, column.missing))
                get_key = _get_day_spelling if column.kind == "date" else _get_number_spelling
                first_rows = np.unique(cells.codes, return_index=True)[1] + self.row_count
                for cell, row in zip(cells.distinct, first_rows.tolist(), strict=True):
                    if (key := get_key(cell)) and len(spellings) < _MAX_CONTEXT_CELLS:
                        spellings.setdefault(key, (cell, row))
        self.row_count += len(table)


def stream_table(
    path: Path,
    columns: Sequence[Column],
    text_names: Collection[str],
    table_format: TableFormat,
    rules: ReadingRules,
) -> Iterator[Table]:
    """Chunks in which `columns` are parsed already. The first one has the file's notes."""

    def read_chunks(text_names: Collection[str]) -> Iterator[Table]:
        names = [column.name for column in columns]
        chunks = read_table_chunks(path, names, text_names, table_format)
        context = contextvars.copy_context()  # `rules` apply to the reader alone
        context.run(RULES.set, rules)
        return iter(lambda: context.run(next, chunks, None), None)

    scan = _scan_chunks(read_chunks(text_names), columns, rules)
    # In the whole file, one formatted number makes all of its column text.
    if mixed_names := scan.plain_names & {column.name for column in scan.context}:
        text_names = {*text_names, *mixed_names}
        scan = _scan_chunks(read_chunks(text_names), columns, rules)
    if not scan.row_count:
        raise UsageError(f"{path} has no rows.")
    first_row = 0
    for chunk in read_chunks(text_names):
        table = replace(chunk, notes=() if first_row else scan.notes)
        if first_row + len(table) > scan.row_count:
            table = table.select_rows(slice(scan.row_count - first_row))
        for column in columns:
            _parse_column(table, column, first_row, list(scan.context.get(column, {}).values()))
        yield table
        first_row += len(table)


def _scan_chunks(chunks: Iterator[Table], columns: Sequence[Column], rules: ReadingRules) -> _Scan:
    scan, earlier = _Scan(), EarlierRows()
    if (last := next(chunks, None)) is None:
        return scan
    for chunk in chunks:
        scan.add_chunk(last, columns)
        earlier.add_chunk(last)
        last = chunk
    last = remove_totals(last, earlier) if rules.interprets_cells else last
    scan.add_chunk(last, columns)
    scan.notes = last.notes
    return scan


def _get_day_spelling(cell: str) -> Hashable:
    """Empty for an ISO date, which proves nothing about other cells."""
    return _ISO_DATE_OR_TIME.sub("", cell)


def _get_number_spelling(cell: str) -> Hashable:
    number = parse_number(cell)
    return number and (number.unit, *find_decimal_marks([number]))


def _parse_column(
    table: Table, column: Column, first_row: int, context: list[tuple[str, int]]
) -> None:
    """Fills `table.parsed_columns`. An error has the row's number in the file."""
    cells = table[column.name]
    if context:
        cells = np.concatenate([cells, np.array([cell for cell, _ in context], object)])
    try:
        values = read_column(replace(table, columns={column.name: cells}), column)
    except UsageError as error:
        rows = [*range(first_row, first_row + len(table)), *(row for _, row in context)]
        location = table.locate_column(column.name)
        detail = str(error).removeprefix(location)
        detail = _ROW_NUMBER.sub(lambda number: str(rows[int(number[0]) - 1] + 1), detail, count=1)
        raise UsageError(location + detail) from error
    table.parsed_columns[column] = values[: len(table)]
