"""The decimal mark of a whole table, which decides what 1,234 and 1.234 mean."""

from hpo.data.number_syntax import Number, find_decimal_marks, get_missing_words, parse_number
from hpo.data.numbers import MIN_TYPED_SHARE
from hpo.data.readers.table_layout import Record, sample_columns
from hpo.data.rules import RULES

_MIN_WHOLE_NUMBERS = 3


def detect_decimal_mark(body: list[Record], width: int, delimiter: str) -> tuple[str, bool]:
    """The mark, or "" to refuse such numbers; and whether it is assumed, as no cell proves it."""
    numbers: list[Number] = []
    missing_words, grouping_marks = get_missing_words(), set()
    for column in sample_columns(body, width).values():
        parsed = [parse_number(cell) for cell in set(column) if cell.lower() not in missing_words]
        if sum(map(bool, parsed)) >= MIN_TYPED_SHARE * len(parsed):
            numbers += filter(None, parsed)
            grouping_marks |= _find_grouping_marks(list(filter(None, parsed)))
    usual = "," if delimiter == ";" else "."
    if marks := find_decimal_marks(numbers):
        return usual if usual in marks else marks.pop(), False
    if delimiter == ",":
        return usual, True
    if len(grouping_marks) == 1 and RULES.get().interprets_cells:
        return "," if "." in grouping_marks else ".", False
    return usual if _list_ambiguous_marks(numbers) <= {usual} else "", True


def _list_ambiguous_marks(numbers: list[Number]) -> set[str]:
    """Such a number is smaller where its mark is taken for the decimal one."""
    return {
        "." if abs(number.with_point or 0) < abs(number.with_comma or 0) else ","
        for number in numbers
        if number.is_ambiguous
    }


def _find_grouping_marks(numbers: list[Number]) -> set[str]:
    """Beside 810, 124 and 955, with no shorter fraction anywhere, 1.911 has grouped digits."""
    whole_count = sum(
        number.with_point == number.with_comma and 100 <= abs(number.with_point or 0) < 1000
        for number in numbers
    )
    return _list_ambiguous_marks(numbers) if whole_count >= _MIN_WHOLE_NUMBERS else set()
