"""Excel and OpenDocument workbooks, read by calamine."""

import datetime
import zipfile
from dataclasses import replace
from typing import Any

from hpo.data.limits import check_memory
from hpo.data.readers.decimal_mark import detect_decimal_mark
from hpo.data.readers.table_layout import (
    MAX_TITLE_ROWS,
    Record,
    TableRequest,
    find_layout,
    read_head,
)
from hpo.data.readers.table_rows import collect_rows
from hpo.data.table import Table, format_names
from hpo.documents import format_unknown_name
from hpo.errors import UsageError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read_workbook(request: TableRequest) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    path, name = request.path, request.table_format.sheet
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_memory(sum(entry.file_size for entry in archive.infolist()), path)
        with CalamineWorkbook.from_path(path) as workbook:
            if name and name not in workbook.sheet_names:
                raise UsageError(
                    f"{path}: {format_unknown_name('sheet', name, workbook.sheet_names)}."
                )
            visible_names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            sheets = [
                workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
                for sheet_name in ([name] if name else visible_names)
            ]
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise UsageError(f"Cannot read {path} as a workbook: {error}") from error
    sheet = _choose_sheet([sheet for sheet in sheets if sheet.height], request)
    check_memory(8 * sheet.total_height * sheet.total_width, path)
    rows = sheet.to_python()
    # Numbers are formatted with the decimal mark of any that the sheet stores as text.
    texts = read_head(
        Record(0, [cell if isinstance(cell, str) else "" for cell in row]) for row in rows
    )
    decimal, is_assumed = detect_decimal_mark(texts, sheet.width, ",")
    decimal = request.table_format.decimal or decimal
    records = (
        Record(number, [_format_value(value, decimal) for value in row])
        for number, row in enumerate(rows, sheet.start[0] + 1)
    )
    layout = find_layout(request, head := read_head(records))
    table = collect_rows(request, layout, head, records, decimal)
    notes = [f"Read the sheet {sheet.name!r} of {path}."] if len(sheets) > 1 else []
    has_fractions = any(isinstance(cell, float) and cell % 1 for row in rows for cell in row)
    is_assumed = is_assumed and not has_fractions
    return replace(table, is_decimal_assumed=is_assumed, notes=(*notes, *table.notes))


def _choose_sheet(sheets: list[Any], request: TableRequest) -> Any:
    """The sheet whose header has most of the expected names."""
    if not sheets:
        raise UsageError(f"{request.path} is empty.")

    def score_sheet(sheet: Any) -> int:
        rows = sheet.to_python(nrows=MAX_TITLE_ROWS)
        return max(request.count_expected_names(list(map(str, row))) for row in rows)

    scores = list(map(score_sheet, sheets))
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    # A sheet that describes the columns names them too, but it is far shorter than the data.
    longest_sheet = max(best, key=lambda sheet: sheet.height)
    candidate_names = [sheet.name for sheet in best if 10 * sheet.height > longest_sheet.height]
    if len(candidate_names) > 1 and max(scores):
        raise UsageError(
            f"{request.path} has the columns in several sheets. Choose one with --sheet: "
            f"{format_names(candidate_names)}."
        )
    return longest_sheet


def _format_value(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, datetime.timedelta):
        return _format_value(value.total_seconds(), decimal)
    return str(value).replace("\0", "")
