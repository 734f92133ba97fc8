"""Studies of stored format 1 (hpo 0.3.0) resume on their original split and values."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from hpo.data.dataset import Array, Dataset
from hpo.data.rules import RULES, ReadingRules, normalize_texts
from hpo.errors import UsageError

_NOTE = "The data is read and split as by hpo 0.3.0, which began this study."


def _normalize_where_both_forms_occur(texts: list[str]) -> list[str]:
    present = set(texts)
    pairs = zip(texts, normalize_texts(texts), strict=True)
    return [normalized if normalized in present else text for text, normalized in pairs]


def _find_validation_row_count(train_labels: Array, test_labels: Array, _: bool) -> int | None:
    return 5000 if (len(train_labels), len(test_labels)) == (60_000, 10_000) else None


FORMAT_1_RULES = ReadingRules(
    centers_values=False,
    detects_duplicates=False,
    detects_sequences=False,
    extends_file_layouts=False,
    interprets_cells=False,
    draws_test_rows_beside_validation_data=True,
    normalize_texts=_normalize_where_both_forms_occur,
    find_validation_row_count=_find_validation_row_count,
)


def load_expected_format(load: Callable[[], Dataset], expected_fingerprint: str | None) -> Dataset:
    """`load()` under the current rules, unless only format 1's give `expected_fingerprint`."""
    if expected_fingerprint is None:
        return load()
    try:
        dataset = load()
    except UsageError:
        if migrated := _load_format_1(load, expected_fingerprint):
            return migrated
        raise
    if dataset.fingerprint == expected_fingerprint:
        return dataset
    return _load_format_1(load, expected_fingerprint) or dataset


def _load_format_1(load: Callable[[], Dataset], expected_fingerprint: str) -> Dataset | None:
    with RULES.set(FORMAT_1_RULES), contextlib.suppress(UsageError):
        if (dataset := load()).fingerprint == expected_fingerprint:
            return replace(dataset, notes=(*dataset.notes, _NOTE))
    return None
