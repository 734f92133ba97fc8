"""Refusing validation and test data whose score would be invalid."""

import itertools
from collections.abc import Sequence

import numpy as np

from hpo.data.dataset import Array
from hpo.data.duplicates import Duplicates
from hpo.data.labels import Targets
from hpo.data.parts import Part
from hpo.data.table import format_names
from hpo.errors import UsageError

# The share of a part's distinct rows that may occur in another part.
_MAX_SHARED_CONTINUOUS, _MAX_SHARED_DISCRETE = 0.5, 0.9
_MIN_REFUSED_ROWS = 5  # fewer may recur by chance in the smallest parts


def check_classes(parts: Sequence[Part], targets: Targets) -> None:
    """`parts[0]` is the training part."""
    if not targets.classes or targets.names:
        return
    trained, *others = (set(np.unique(y).tolist()) for y in _split_by_part(targets.y, parts))

    def format_classes(indices: set[int]) -> str:
        return format_names([targets.classes[index] for index in sorted(indices)], 6)

    if len(trained) < 2:
        raise UsageError(
            f"{parts[0].origin} has only the class {format_classes(trained)} to learn from."
        )
    for part, classes in zip(parts[1:], others, strict=True):
        if not classes & trained:
            raise UsageError(
                f"{part.origin} has none of the training classes: it has "
                f"{format_classes(classes)}, and {parts[0].origin} has {format_classes(trained)}."
            )


def check_overlap(
    parts: Sequence[Part], x: Array, hashes: Array, labels: Array, notes: list[str]
) -> None:
    """Refuses a part that is largely contained in another, and notes a smaller overlap."""
    part_x, part_hashes, part_labels = (
        _split_by_part(array, parts) for array in (x, hashes, labels)
    )
    for first, second in itertools.combinations(range(len(parts)), 2):
        distinct = [np.unique(part_hashes[index]) for index in (first, second)]
        if not (shared_count := int(np.isin(distinct[0], distinct[1], assume_unique=True).sum())):
            continue
        larger = max(first, second, key=lambda index: len(part_x[index]))
        duplicates = Duplicates(part_x[larger], part_hashes[larger], part_labels[larger])
        is_identical = np.array_equal(part_hashes[first], part_hashes[second])
        if duplicates.may_be_chance and not is_identical:
            continue
        origins = f"{parts[first].origin} and {parts[second].origin}"
        smaller_count = min(map(len, distinct))
        max_share = _MAX_SHARED_DISCRETE if duplicates.density else _MAX_SHARED_CONTINUOUS
        is_contained = (
            shared_count >= _MIN_REFUSED_ROWS and shared_count > max_share * smaller_count
        )
        if is_identical or is_contained:
            raise UsageError(
                f"{origins} have the same rows ({shared_count:,} of {smaller_count:,} distinct "
                "rows). Training, validation and test data must differ."
            )
        notes.append(f"Rows that occur in both {origins}: {shared_count:,}.")


def _split_by_part(values: Array, parts: Sequence[Part]) -> list[Array]:
    return np.split(values, np.cumsum([len(part.labels) for part in parts[:-1]], dtype=int))
