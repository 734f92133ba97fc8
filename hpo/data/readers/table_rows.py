"""From the records below a header to columns. Each record is a row, or is counted in a note."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from hpo.data.dataset import Array
from hpo.data.limits import check_memory
from hpo.data.number_syntax import parse_number, parse_plain_numbers
from hpo.data.progress import report_progress
from hpo.data.readers.chunks import split_into_chunks
from hpo.data.readers.table_layout import Layout, Record, TableRequest
from hpo.data.rules import RULES
from hpo.data.table import Table, normalize_column_name
from hpo.errors import UsageError

_BLOCK_CELLS = 200_000
_MIN_BLOCK_ROWS = 50
_WORD = re.compile(r"[^\W\d]{2}|```")
_RULE = re.compile(r"[-+=:| ]*---[-+=:| ]*")  # as database clients print below the header


def collect_rows(
    request: TableRequest, layout: Layout, head: list[Record], rest: Iterator[Record], decimal: str
) -> Table:
    """Columns of plain numbers with the mark `decimal` are converted. The others stay text."""
    skipped: Counter[str] = Counter()
    records = itertools.chain(head[layout.body_start :], rest)
    rows = _select_rows(records, layout, str(request.path), skipped)
    return _build_table(request, layout, rows, decimal, skipped)


def collect_row_chunks(
    request: TableRequest, layout: Layout, head: list[Record], rest: Iterator[Record], decimal: str
) -> Iterator[Table]:
    """`collect_rows` in consecutive chunks. The last one's notes cover the whole file."""
    skipped: Counter[str] = Counter()
    records = itertools.chain(head[layout.body_start :], rest)
    rows = _select_rows(records, layout, str(request.path), skipped)
    for chunk in split_into_chunks(rows, lambda row: len(row[1]) + len("".join(row[1])) // 50):
        yield _build_table(request, layout, chunk, decimal, skipped)


def _build_table(
    request: TableRequest,
    layout: Layout,
    rows: Iterable[tuple[int, list[str]]],
    decimal: str,
    skipped: Counter[str],
) -> Table:
    path, width = request.path, len(layout.names)
    # One string for each block of a column takes an eighth of the memory of one for each cell.
    blocks: list[list[str]] = [[] for _ in range(width)]
    row_numbers: list[int] = []
    for batch in itertools.batched(rows, max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // width), strict=False):
        row_numbers += (number for number, _ in batch)
        row_count, batch_rows = len(row_numbers), (cells for _, cells in batch)
        report_progress(f"reading row {row_count:,} of {path.name}")
        check_memory(8 * row_count * width, path)
        for column, cells in zip(blocks, zip(*batch_rows, strict=True), strict=True):
            column.append("\0".join(cells))
    columns = {}
    for name, column in zip(layout.names, blocks, strict=True):
        report_progress(f"reading the column {name!r}")
        columns[name] = _convert_column(column, decimal, request.is_text(name))
        column.clear()
    notes = [f"{what} in {path}: {count:,}." for what, count in skipped.items() if count]
    numbers = np.array(row_numbers, int)
    return Table(str(path), columns, decimal, notes=(*layout.notes, *notes), row_numbers=numbers)


def _convert_column(blocks: list[str], decimal: str, is_text: bool) -> Array:
    if not blocks:
        return np.empty(0, object)
    joined = "\0".join(blocks)
    if not is_text and (numbers := parse_plain_numbers(joined, decimal)) is not None:
        return numbers
    cells = joined.split("\0")
    shared: dict[str, str] = {}  # equal cells share one string
    return np.array(list(map(shared.setdefault, cells, cells, strict=True)), object)


def _select_rows(
    records: Iterable[Record], layout: Layout, origin: str, skipped: Counter[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number, which counts all records but empty lines, and its cells."""
    width, header = len(layout.names), layout.header
    # A row may omit the cells below empty ones at the end of the header.
    min_width = max(
        (index for index, cell in enumerate(header.cells, 1) if cell.strip()), default=width
    )
    words = {cell for cell in header.cells if cell.strip() and not parse_number(cell.strip())}
    words = words if RULES.get().interprets_cells else set()
    footer: list[Record] = []
    row_number = 0
    for record in records:
        cells = record.cells
        row_number += width == 1 or len(cells) > 1 or any(map(str.strip, cells))
        if not (cells and cells[0].strip()) and not any(map(str.strip, cells)):
            if width > 1:  # in a single column, a blank row is a missing value
                skipped["Blank rows skipped"] += 1
                continue
            cells = [""]
        elif (cells[0] in words or cells[-1] in words) and _repeats_header(record, layout, origin):
            skipped["Repeated header lines skipped"] += 1
            continue
        elif len(cells) < min_width or any(cells[width:]):
            if cells[0].startswith("#") or _RULE.fullmatch("".join(cells)):
                skipped["Comment lines skipped"] += 1
            elif len(cells) == 1 and record.line_count == 1 and _WORD.search(cells[0]):
                footer.append(record)
            else:
                raise _describe_width(record, layout, origin)
            continue
        if footer:
            raise _describe_width(footer[0], layout, origin)
        if record.line_count > 1:
            skipped["Line breaks inside quoted cells"] += record.line_count - 1
        yield row_number, cells if len(cells) == width else [*cells, *[""] * width][:width]
    skipped["Footer lines skipped"] = len(footer)


def _repeats_header(record: Record, layout: Layout, origin: str) -> bool:
    """As in concatenated files. Another order or choice of the names is refused."""
    names, expected = (
        [name for cell in cells if (name := normalize_column_name(cell.lstrip("\ufeff")))]
        for cells in (record.cells, layout.header.cells)
    )
    shared_count = len(set(names) & set(expected))
    if names != expected and shared_count > 1 and 2 * shared_count > len(expected):
        raise UsageError(
            f"{origin}, line {record.line_number}: a second header, with other columns than in "
            f"line {layout.header.line_number}."
        )
    return names == expected


def _describe_width(record: Record, layout: Layout, origin: str) -> UsageError:
    return UsageError(
        f"{origin}, line {record.line_number}: expected {len(layout.names)} cells as in line "
        f"{layout.header.line_number}, but found {len(record.cells)}."
        + (" Check its quotes." if record.line_count > 1 else "")
    )
