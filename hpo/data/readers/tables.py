"""A table from a file of any supported format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hpo.data.progress import report_progress
from hpo.data.readers.csv_records import open_bytes
from hpo.data.readers.delimited import read_delimited_chunks, read_delimited_text
from hpo.data.readers.parquet import (
    PARQUET_SUFFIXES,
    estimate_parquet_size,
    read_parquet,
    read_parquet_chunks,
)
from hpo.data.readers.table_layout import TableRequest
from hpo.data.readers.totals import remove_totals
from hpo.data.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook
from hpo.data.rules import RULES
from hpo.data.table import Table, normalize_column_name
from hpo.settings.table_format import DETECTED_FORMAT, TableFormat

_MAX_SMALL_BYTES = 32_000_000


def read_table(
    path: Path,
    expected_names: Sequence[str],
    text_names: Collection[str] = (),
    table_format: TableFormat = DETECTED_FORMAT,
) -> Table:
    """The header is the row with `expected_names`. The columns in `text_names` stay text."""
    report_progress(f"reading {path.name}")
    request = _create_request(path, expected_names, text_names, table_format)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        table = read_workbook(request)
    else:
        table = read_parquet(request) if _is_parquet(path) else read_delimited_text(request)
    table = _apply_format(table, table_format)
    return remove_totals(table) if RULES.get().interprets_cells else table


def read_table_chunks(
    path: Path,
    expected_names: Sequence[str],
    text_names: Collection[str],
    table_format: TableFormat,
) -> Iterator[Table]:
    """`read_table` of a large table in chunks, with any totals still at the end of the last."""
    request = _create_request(path, expected_names, text_names, table_format)
    for chunk in (read_parquet_chunks if _is_parquet(path) else read_delimited_chunks)(request):
        yield _apply_format(chunk, table_format)


def is_large_table(path: Path) -> bool:
    """Whether to read it in chunks where that is possible. A workbook cannot be."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return False
    if _is_parquet(path):
        return estimate_parquet_size(path) > _MAX_SMALL_BYTES
    with open_bytes(path) as file:
        file.seek(_MAX_SMALL_BYTES)
        return bool(file.read(1))


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def _create_request(
    path: Path,
    expected_names: Sequence[str],
    text_names: Collection[str],
    table_format: TableFormat,
) -> TableRequest:
    normalized_names = frozenset(map(normalize_column_name, text_names))
    return TableRequest(path, expected_names, normalized_names, table_format)


def _apply_format(table: Table, table_format: TableFormat) -> Table:
    if table_format.decimal:
        table = replace(table, decimal=table_format.decimal, is_decimal_assumed=False)
    return replace(table, date_format=table_format.date_format)
