"""Whether a column of text holds numbers, and their values."""

import re
import statistics
from dataclasses import dataclass, replace

import numpy as np

from hpo.data.cells import Cells, factorize_cells, is_numeric
from hpo.data.dataset import Array
from hpo.data.number_syntax import (
    NULL_WORDS,
    Number,
    find_decimal_marks,
    get_missing_words,
    parse_number,
    parse_plain_numbers,
)
from hpo.data.rules import RULES
from hpo.errors import UsageError

MIN_TYPED_SHARE = 0.9  # of a column's cells, for it to hold numbers or dates
MAX_PLACEHOLDERS = 3  # distinct words among them, such as `pending`
_MAX_UNITS = 3
_FEW_VALUES = 10
_MAX_CATEGORICAL_AMOUNTS = 30  # so few, such as 9 AM and 3 PM, are valid categories
_SAMPLE_SIZE = 500
_CODE = re.compile(r"[A-Za-z\d-]+")


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN for missing cells
    decimal: str = ""
    unit: str = ""
    is_plain: bool = True  # no cell has a unit or a bound
    placeholders: tuple[str, ...] = ()  # words that count as missing


def parse_numbers(
    values: Array, location: str, decimal: str, required: bool = False
) -> Array | None:
    """The cells as numbers with NaN for missing ones, or None if they are text."""
    if is_numeric(values):
        return values
    read_cells = require_numbers if required else detect_numbers
    numbers = read_cells(factorize_cells(values), location, decimal, "")
    return numbers.values if numbers else None


def detect_numbers(cells: Cells, location: str, decimal: str, hint: str) -> Numbers | None:
    """None for text.

    Numbers with a few unreadable cells are refused: as categories they would train, but badly.
    """
    if plain := _read_plain_numbers(cells, decimal):
        return plain
    sample = cells.distinct[:: 1 + len(cells.distinct) // _SAMPLE_SIZE]
    is_sampled = len(sample) < len(cells.distinct)
    if is_sampled and 2 * sum(map(bool, map(parse_number, sample))) < len(sample):
        return None
    parsed = _parse_cells(cells)
    others = [text for text, number in parsed.items() if number is None]
    if not RULES.get().interprets_cells:
        is_plain = all(number and number.is_plain for number in parsed.values())
        return _resolve_numbers(cells, parsed, location, decimal, hint) if is_plain else None
    if _is_text(cells, parsed, others):
        return None
    if len(others) > MAX_PLACEHOLDERS or any(map(str.isdigit, "".join(others))):
        return _resolve_numbers(cells, parsed, location, decimal, hint)
    parsed = {text: number for text, number in parsed.items() if number}
    numbers = _resolve_numbers(cells, parsed, location, decimal, hint)
    return replace(numbers, placeholders=tuple(others))


def require_numbers(cells: Cells, location: str, decimal: str, hint: str = "") -> Numbers:
    return _read_plain_numbers(cells, decimal) or _resolve_numbers(
        cells, _parse_cells(cells), location, decimal, hint
    )


def _read_plain_numbers(cells: Cells, decimal: str) -> Numbers | None:
    values = parse_plain_numbers(
        "\0".join(text.replace("\0", "") for text in cells.distinct), decimal
    )
    return None if values is None else Numbers(values[cells.codes], decimal)


def _parse_cells(cells: Cells) -> dict[str, Number | None]:
    """The distinct cells that are not missing."""
    missing_words = get_missing_words()
    return {
        text: parse_number(text) for text in cells.distinct if text.lower() not in missing_words
    }


def _is_text(cells: Cells, parsed: dict[str, Number | None], others: list[str]) -> bool:
    numbers = list(filter(None, parsed.values()))
    counts = dict(zip(cells.distinct, cells.counts.tolist(), strict=True))
    cell_count = sum(map(counts.__getitem__, parsed))
    if sum(map(counts.__getitem__, others)) > (1 - MIN_TYPED_SHARE) * cell_count and (
        len(others) > MAX_PLACEHOLDERS or len(numbers) <= 2 * _FEW_VALUES
    ):
        return True
    suffixes, units = {number.suffix for number in numbers}, {number.unit for number in numbers}
    if len(units - {""}) > (1 if len(parsed) <= _MAX_CATEGORICAL_AMOUNTS else _MAX_UNITS):
        return True
    has_letter_code = any(
        len(number.suffix) == 1 and number.suffix.isupper() and number.unit for number in numbers
    )
    if has_letter_code and len(suffixes) > 1:  # 12, 12A, 12B
        return True
    if len(others) > MAX_PLACEHOLDERS and all(map(_CODE.fullmatch, parsed)):  # 5361, C5362
        return True
    if len(parsed) > _FEW_VALUES or 2 * len(parsed) > cell_count:
        return False
    # A few recurring values such as 4G, 5more, or <=50K and >50K, name categories.
    has_equal_bounds = any(number.is_bound for number in numbers) and len(
        {number[:2] for number in numbers}
    ) < len(numbers)
    return bool(others) or has_equal_bounds or any(suffix[:1].isalpha() for suffix in suffixes)


def _resolve_numbers(
    cells: Cells, parsed: dict[str, Number | None], location: str, decimal: str, hint: str
) -> Numbers:
    """Cells that are not in `parsed` are missing. `decimal` applies unless they prove another."""

    def refuse_cells(texts: set[str], advice: str) -> None:
        if texts:
            first = cells.describe_first([text in texts for text in cells.distinct])
            raise UsageError(f"{location} should hold numbers, but {first}. {advice}{hint}.")

    numbers = {text: number for text, number in parsed.items() if number}
    refuse_cells(parsed.keys() - numbers.keys(), "Correct that cell")
    unit = statistics.mode([number.unit for number in numbers.values() if number.unit] or [""])
    refuse_cells(
        {
            text
            for text, number in numbers.items()
            if number.unit not in ("", unit)
            or (unit == "%" and not number.unit and 0 < abs(number.with_point or 0) < 1)
        },
        f"Other cells are in {unit!r}: use one unit",
    )
    if len(marks := find_decimal_marks(numbers.values())) == 1:
        decimal = marks.pop()
    elif not decimal:
        refuse_cells(
            {text for text, number in numbers.items() if number.is_ambiguous},
            "Its mark may separate decimals or thousands: give --decimal '.' or ','",
        )
    values = {
        text: number.with_comma if (number.decimal or decimal) == "," else number.with_point
        for text, number in numbers.items()
    }
    is_plain = all(number.is_plain for number in numbers.values())
    by_code = np.array([values.get(text, np.nan) for text in cells.distinct], np.float64)
    return Numbers(by_code[cells.codes], decimal, unit, is_plain)


def clear_infinities(values: Array) -> Array:
    """A division by zero leaves `inf`, which counts as missing."""
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def parse_label_text(text: Array, location: str, decimal: str, task: str | None) -> Array:
    """Numbers with NaN for missing labels, or class names with ""."""
    cells = factorize_cells(text)
    hint = ", or name it with --missing"
    if task == "regression":
        return clear_infinities(require_numbers(cells, location, decimal, hint).values)
    if task is None:
        hint += ", or add --task classification"
    try:
        numbers = detect_numbers(cells, location, decimal, hint)
    except UsageError:
        if task is None:
            raise
        numbers = None
    are_amounts = task is None and len(cells.distinct) > 2 * _FEW_VALUES
    if numbers and are_amounts and numbers.placeholders:
        require_numbers(cells, location, decimal, hint)  # raises, with the first one's row
    if numbers and (are_amounts or (numbers.is_plain and not numbers.placeholders)):
        return clear_infinities(numbers.values)
    return clear_null_labels(text)


def clear_null_labels(text: Array) -> Array:
    """`text` with "" for labels such as NA."""
    cells = factorize_cells(text)
    names = set(cells.distinct) - NULL_WORDS - {""}
    # Among codes such as EU and AS, NA is a class.
    are_codes = len(names) > 1 and all(len(name) == 2 and name.isupper() for name in names)
    if len(names) < 2 or not RULES.get().interprets_cells:
        return text
    null_words = NULL_WORDS - {"NA"} if are_codes else NULL_WORDS
    return np.array(["" if name in null_words else name for name in cells.distinct], object)[
        cells.codes
    ]
