"""The reading rules that differ between stored formats. `format_1` overrides the defaults."""

import unicodedata
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from hpo.data.dataset import Array
from hpo.data.known_datasets import find_validation_row_count


def normalize_texts(texts: list[str]) -> list[str]:
    """macOS writes é as two code points, and other systems as one."""
    return [unicodedata.normalize("NFC", text) for text in texts]


@dataclass(frozen=True)
class ReadingRules:
    centers_values: bool = True
    detects_duplicates: bool = True
    detects_sequences: bool = True
    extends_file_layouts: bool = True
    # Dates, vectors, units, codes, totals rows and the like. Without it, cells are plain numbers
    # or text, and every row below the header is data.
    interprets_cells: bool = True
    draws_test_rows_beside_validation_data: bool = False
    normalize_texts: Callable[[list[str]], list[str]] = normalize_texts
    find_validation_row_count: Callable[[Array, Array, bool], int | None] = (
        find_validation_row_count
    )


_DEFAULT_RULES = ReadingRules()
RULES = ContextVar("RULES", default=_DEFAULT_RULES)
