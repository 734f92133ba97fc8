"""CSV, TSV and other delimited text."""

import codecs
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hpo.data.readers import csv_records
from hpo.data.readers.decimal_mark import detect_decimal_mark
from hpo.data.readers.large_csv import read_regular_rows
from hpo.data.readers.table_layout import Layout, Record, TableRequest, find_layout, read_head
from hpo.data.readers.table_rows import collect_row_chunks, collect_rows
from hpo.data.table import Table

_MIN_PARALLEL_BYTES = 4_000_000


@dataclass(frozen=True)
class _TextFile:
    """An open file, read up to the end of its `head`."""

    size: int
    encoding: str
    delimiter: str
    layout: Layout
    head: list[Record]
    rest: Iterator[Record]
    decimal: str
    is_decimal_assumed: bool
    notes: tuple[str, ...]

    def annotate_table(self, table: Table) -> Table:
        return replace(
            table,
            decimal=self.decimal,
            is_decimal_assumed=self.is_decimal_assumed,
            notes=(*self.notes, *table.notes),
        )


def read_delimited_text(request: TableRequest) -> Table:
    with _open_text_file(request, must_fit_memory=True) as file:
        table, layout = None, file.layout
        if file.size >= _MIN_PARALLEL_BYTES and file.encoding in ("ascii", "utf-8", "utf-8-sig"):
            body = file.head[layout.body_start :]
            table = read_regular_rows(request, layout, body, file.delimiter, file.decimal)
        if table is None:
            table = collect_rows(request, layout, file.head, file.rest, file.decimal)
    return file.annotate_table(table)


def read_delimited_chunks(request: TableRequest) -> Iterator[Table]:
    with _open_text_file(request, must_fit_memory=False) as file:
        chunks = collect_row_chunks(request, file.layout, file.head, file.rest, file.decimal)
        yield from map(file.annotate_table, chunks)


@contextlib.contextmanager
def _open_text_file(request: TableRequest, must_fit_memory: bool) -> Iterator[_TextFile]:
    path, table_format = request.path, request.table_format
    size, encoding = csv_records.inspect_bytes(path, must_fit_memory)
    encoding = codecs.lookup(table_format.encoding or encoding).name
    delimiter = table_format.delimiter or csv_records.detect_delimiter(path, encoding)
    is_guessed = encoding == "cp1252" and not table_format.encoding
    notes = (f"{path} is read as Windows-1252 (--encoding overrides).",) * is_guessed
    with contextlib.closing(csv_records.read_records(path, encoding, delimiter)) as records:
        layout = find_layout(request, head := read_head(records))
        body = head[layout.body_start :]
        decimal, is_assumed = detect_decimal_mark(body, len(layout.names), delimiter)
        decimal = table_format.decimal or decimal
        yield _TextFile(
            size, encoding, delimiter, layout, head, records, decimal, is_assumed, notes
        )
