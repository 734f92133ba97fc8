"""Where the header and the rows of a text file or a sheet begin."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hpo.data.limits import check_column_count
from hpo.data.number_syntax import MISSING_WORDS, parse_number
from hpo.data.rules import RULES
from hpo.data.table import (
    format_unknown_column,
    normalize_column_name,
    parse_header,
)
from hpo.errors import UsageError
from hpo.settings.table_format import TableFormat

MAX_TITLE_ROWS = 50
_HEAD_ROWS = 200
_SAMPLE_COLUMNS = 100  # from each end of a wider table
_GENERATED_NAME = re.compile(r"(?i)column\d+")


class Record(NamedTuple):
    line_number: int  # of its first line
    cells: list[str]
    line_count: int = 1


@dataclass(frozen=True)
class TableRequest:
    path: Path
    expected_names: Sequence[str]
    text_names: frozenset[str]  # normalized
    table_format: TableFormat

    @cached_property
    def _normalized_names(self) -> set[str]:
        return set(map(normalize_column_name, self.expected_names))

    def count_expected_names(self, cells: list[str]) -> int:
        return len(self._normalized_names.intersection(map(normalize_column_name, cells)))

    def is_text(self, name: str) -> bool:
        return normalize_column_name(name) in self.text_names


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: Record  # with a cell for each name; no cells if the names are generated
    body_start: int  # the index of the first record below the header
    notes: list[str]


def read_head(records: Iterator[Record]) -> list[Record]:
    return list(itertools.islice(records, _HEAD_ROWS))


def sample_columns(records: Sequence[Record], width: int) -> dict[int, list[str]]:
    """The stripped cells of the records that have `width` cells, by column index."""
    rows = [record.cells for record in records if len(record.cells) >= width]
    indices = [index for index in range(width) if min(index, width - index) < _SAMPLE_COLUMNS]
    return {index: [row[index].strip() for row in rows] for index in indices}


def find_layout(request: TableRequest, head: list[Record]) -> Layout:
    path = request.path
    if not any(_count_filled(record) for record in head):
        raise UsageError(f"{path} is empty.")
    index, has_header = _find_first_row(request, head)
    header, notes = head[index], []
    check_column_count(len(header.cells), path)
    if any(map(_count_filled, head[:index])):
        notes.append(f"Lines skipped above the header of {path}: {header.line_number - 1:,}.")
    if not has_header:
        names = [f"column{number}" for number in range(1, len(header.cells) + 1)]
        notes.append(f"{path} has no header row, so its columns are column1 to {names[-1]}.")
        if request.expected_names and not request.count_expected_names(names):
            raise UsageError(
                f"{notes[-1]} Use those names, as in --label {names[-1]}, or give --header-row "
                f"{header.line_number} if that line has the names."
            )
        return Layout(names, header._replace(cells=[]), index, notes)
    if request.expected_names and not request.count_expected_names(header.cells):
        raise UsageError(_describe_missing_names(request, header))
    body = head[index + 1 :]
    if _has_row_names(header, body):
        header = header._replace(cells=["", *header.cells])
    elif header.cells[:1] == ["#"] and body and len(body[0].cells) == len(header.cells) - 1:
        header = header._replace(cells=header.cells[1:])  # as `np.savetxt` writes it
    if RULES.get().interprets_cells and _starts_with_units(body, len(header.cells)):
        notes.append(f"Line {body[0].line_number} of {path} is skipped: it has units or names.")
        index += 1
    return Layout(parse_header(header.cells, str(path)), header, index + 1, notes)


def _count_filled(record: Record) -> int:
    return sum(map(bool, map(str.strip, record.cells)))


def _find_first_row(request: TableRequest, head: list[Record]) -> tuple[int, bool]:
    """The index of the header, or else of the first row of data, and whether it is a header."""
    if line_number := request.table_format.header_row:
        if line_number not in (line_numbers := [record.line_number for record in head]):
            raise UsageError(f"--header-row {line_number}: none of the first rows is in that line.")
        return line_numbers.index(line_number), True
    # Spreadsheets pad a title to the table's width, so filled cells and names identify the header.
    candidates = head[:MAX_TITLE_ROWS]
    filled_counts = list(map(_count_filled, candidates))
    typical_count = statistics.median([count for count in filled_counts if count] or [0])
    is_full = [2 * count > typical_count for count in filled_counts]
    scores = []
    for record, full in zip(candidates, is_full, strict=True):
        scores.append((request.count_expected_names(record.cells), full))
        if scores[-1] == (len(request.expected_names), True):
            break
    index, (match_count, _) = max(enumerate(scores), key=lambda item: item[1])
    expects_generated = not match_count and any(
        map(_GENERATED_NAME.fullmatch, request.expected_names)
    )
    is_data = request.table_format.header_row == 0 or (
        RULES.get().interprets_cells
        and match_count < 2
        and _resembles_rows(head[index], head[index + 1 :], expects_generated)
    )
    if not is_data:
        return index, True
    # Every row with two cells is data, however sparse.
    return min([index, *(row for row, count in enumerate(filled_counts) if count > 1)]), False


def _resembles_rows(record: Record, below: list[Record], is_expected: bool) -> bool:
    """Whether `record` has numbers where the rows `below` do, and their recurring words."""
    numbers = [
        number for cell in record.cells[:_SAMPLE_COLUMNS] if (number := parse_number(cell.strip()))
    ]
    values = [number.with_point or 0 for number in numbers]
    steps = {second - first for first, second in itertools.pairwise(values)}
    if (
        not is_expected
        and len(steps) == 1
        and min(steps) > 0
        and (len(values) > 2 or not values[0])
    ):
        return False  # names such as 0, 1, 2, or years
    others = [other for other in below if other.cells != record.cells]
    similar_count = 0
    columns = sample_columns(others, len(record.cells))
    for index, column in columns.items():
        if (cell := record.cells[index].strip()).lower() in MISSING_WORDS:
            continue
        if parse_number(cell) or cell in column:
            similar_count += 1
        elif _is_mostly_numeric(column) or (not is_expected and 2 * len(set(column)) < len(column)):
            return False
    return similar_count > (0 if is_expected else len(columns) // 3)


def _is_mostly_numeric(column: list[str]) -> bool:
    cells = [cell for cell in column[:20] if cell.lower() not in MISSING_WORDS]
    return 2 * sum(map(bool, map(parse_number, cells))) > len(cells)


def _describe_missing_names(request: TableRequest, header: Record) -> str:
    names = [f"{cell.strip():.40}" for cell in header.cells if cell]
    hint = " If its cells are not separated, give --delimiter." if len(names) < 2 else ""
    return f"{request.path}: {format_unknown_column(request.expected_names[0], names)}.{hint}"


def _has_row_names(header: Record, body: list[Record]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    rows = [record.cells for record in body[:MAX_TITLE_ROWS] if len(record.cells) > 1]
    return (
        len(header.cells) > 1
        and {len(row) for row in rows} == {len(header.cells) + 1}
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _starts_with_units(body: list[Record], width: int) -> bool:
    """Whether the first row has words where the others have numbers, and nothing of theirs."""
    if len(body) < 3 or len(body[0].cells) != width:
        return False
    unit_count = other_count = 0
    for index, column in sample_columns(body[1:], width).items():
        cell = body[0].cells[index].strip()
        if parse_number(cell) or (cell not in ("", "-") and cell in column):
            return False
        if _is_mostly_numeric(column):
            unit_count += cell == "-" or cell.lower() not in MISSING_WORDS
        else:
            other_count += cell not in ("", "-")
    return unit_count > other_count
