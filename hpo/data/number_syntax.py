"""How one cell is read as a number: plain, or as a spreadsheet displays it."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hpo.data.dataset import Array
from hpo.data.rules import RULES

# R, pandas, spreadsheets and databases write these for a missing value in any column.
NULL_WORDS = frozenset(("NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "\\N"))
_FORMAT_1_MISSING_WORDS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"))
# In a column of numbers or dates, these mean a missing value, in any letter case.
MISSING_WORDS = _FORMAT_1_MISSING_WORDS | {
    *("\\n", "<na>", "nat", "(null)", "n.a.", "missing", "unknown", ".", "--", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    *("0000-00-00", "0000-00-00 00:00:00"),  # MySQL
}
# Full-width digits, letters and signs. NFKC would also turn 10² into 102.
NARROW_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0xFFE5: ord("¥")}
_LEADING_ZERO = re.compile(r"\0 *[0\uff10]\d")
_ACCOUNTING_ZERO = re.compile(r"[$¢-¥\u20a0-\u20c0]\s*-|-\s+[$¢-¥\u20a0-\u20c0]")
_WORD_VALUES = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf, "∞": math.inf}
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_DISPLAYED = re.compile(
    r"""(?P<bound>[<>≤≥~≈]=?)?\s?
    (?P<sign>[-+(\u2212\u2013])?\s?
    (?P<currency>[A-Z]{0,2}[$¢-¥฿\u20a0-\u20c0]|Rs\.?|kr\.?|Rp|RM
        |USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SGD|HKD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|AED)?
    \s?(?P<inner_sign>[-(\u2212])?
    (?P<digits>\d(?:[\d.,'\u2019\s]*\d)?|[.,]\d+)(?:[.,](?:-|$))?(?P<exponent>[eE][-+]?\d+)?
    (?P<trailing_sign>[-+])?
    (?P<suffix>\s?[^\d\s.,()+\-:_][^\d()]{0,15}?(?:(?<=[mt])[23])?)?
    (?P<bracket>\))?""",
    re.VERBOSE,
)
# The digits of a number with a decimal point, grouped as anywhere in the world or not at all.
_POINT_DIGITS = re.compile(
    r"(\d*|[1-9]\d{0,2}(,\d{3}){1,4}|[1-9]\d?(,\d\d)+,\d{3}|[1-9]\d{0,2}(['\u2019\s]\d{3}){1,4})"
    r"(\.\d+)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")
_GROUP_SEPARATOR = re.compile(r"[,'\u2019\s]")


class Number(NamedTuple):
    with_point: float | None  # its value if the decimal mark is a point; None if it cannot be
    with_comma: float | None
    unit: str = ""  # with any currency
    suffix: str = ""  # as written
    is_bound: bool = False  # as in <5

    @property
    def decimal(self) -> str:
        """The decimal mark that this number proves, or ""."""
        return "," if self.with_point is None else "." if self.with_comma is None else ""

    @property
    def is_plain(self) -> bool:
        return not (self.unit or self.suffix or self.is_bound)

    @property
    def is_ambiguous(self) -> bool:
        return not self.decimal and self.with_point != self.with_comma


def get_missing_words() -> frozenset[str]:
    return MISSING_WORDS if RULES.get().interprets_cells else _FORMAT_1_MISSING_WORDS


def parse_number(text: str) -> Number | None:
    """`text` has no spaces around it. None if it is no number."""
    if (value := _WORD_VALUES.get(text.lower().lstrip("+-"))) is not None:
        return Number(value, value)
    text = text.translate(NARROW_FORMS)
    if _ACCOUNTING_ZERO.fullmatch(text):  # a spreadsheet's accounting format displays 0 as $ -
        text = " ".join(text.replace("-", "0").split())
    if not (match := _DISPLAYED.fullmatch(text)):
        return None
    bound, sign, currency, inner_sign, digits, exponent, trailing_sign, suffix, bracket = (
        match.groups("")
    )
    signs = sign + inner_sign + trailing_sign
    if len(signs) > 1 or (signs == "(") != bool(bracket):
        return None
    factor = _MAGNITUDES.get(suffix, 1.0) * (1 if signs in ("", "+") else -1)
    values = [
        factor * float(_GROUP_SEPARATOR.sub("", spelling) + exponent)
        if _POINT_DIGITS.fullmatch(spelling) and not (exponent and "," in spelling)
        else None
        for spelling in (digits, digits.translate(_SWAP_MARKS))
    ]
    if values == [None, None]:
        return None
    unit = "" if suffix in _MAGNITUDES else suffix.strip().casefold()
    unit = currency + (unit.removesuffix("s") if len(unit) > 2 else unit)
    return Number(values[0], values[1], unit, suffix, bool(bound or trailing_sign == "+"))


def find_decimal_marks(numbers: Iterable[Number]) -> set[str]:
    """The decimal marks that `numbers` prove. Dollars, pounds, yen and rupees take a point."""
    return {
        number.decimal or ("." if number.is_ambiguous and number.unit in tuple("$£¥₹") else "")
        for number in numbers
    } - {""}


def parse_plain_numbers(joined: str, decimal: str) -> Array | None:
    """The cells of `joined`, separated by NUL, if `float` reads each one that is not missing.

    This is the fast path for whole columns. None leaves the column to `parse_number`.
    """
    if "_" in joined or (decimal != "." and "." in joined):
        return None
    if RULES.get().interprets_cells and _LEADING_ZERO.search("\0" + joined):
        return None
    cells = (joined.replace(",", ".") if decimal == "," else joined).split("\0")
    missing_words = get_missing_words()
    for candidates in (
        cells,
        ("nan" if cell.strip().lower() in missing_words else cell for cell in cells),
    ):
        try:
            return np.fromiter(map(float, candidates), np.float64, len(cells))
        except ValueError:
            continue
    return None
