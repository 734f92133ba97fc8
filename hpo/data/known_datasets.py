"""Metadata of public data sets whose validation split is fixed, so that scores stay comparable."""

from dataclasses import dataclass

import numpy as np

from hpo.data.dataset import Array


@dataclass(frozen=True)
class KnownDataset:
    """Sorted class counts identify it in any container, row order and spelling of the labels."""

    train_class_counts: tuple[int, ...]
    test_class_counts: tuple[int, ...]
    validation_row_count: int


KNOWN_DATASETS = {
    "mnist": KnownDataset(
        (5421, 5842, 5851, 5918, 5923, 5949, 5958, 6131, 6265, 6742),
        (892, 958, 974, 980, 982, 1009, 1010, 1028, 1032, 1135),
        validation_row_count=5000,
    ),
    "fashion-mnist": KnownDataset((6000,) * 10, (1000,) * 10, validation_row_count=5000),
}


def find_validation_row_count(
    train_labels: Array, test_labels: Array, is_duplicated: bool
) -> int | None:
    """The size of the fixed validation split, or None if the data is no known data set.

    `is_duplicated` says that many rows are copies, which is true of no known data set.
    """
    if is_duplicated or not len(test_labels):
        return None
    counts = _count_classes(train_labels), _count_classes(test_labels)
    for dataset in KNOWN_DATASETS.values():
        if counts == (dataset.train_class_counts, dataset.test_class_counts):
            return dataset.validation_row_count
    return None


def _count_classes(labels: Array) -> tuple[int, ...]:
    return tuple(np.sort(np.unique_counts(labels).counts).tolist())
