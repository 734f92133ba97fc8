"""Which rows train, validate and test. It depends on the data alone, never on a study's seed."""

from dataclasses import dataclass, field

import numpy as np

from hpo.data.dataset import Array
from hpo.data.duplicates import Duplicates
from hpo.data.labels import Targets
from hpo.data.rules import RULES
from hpo.errors import UsageError
from hpo.settings.data import DataSource

SMALL_ROWS = 2_500  # with fewer, the score on one validation split is mostly sampling error
DEFAULT_FOLDS = 5
_MIN_ROWS = 10


@dataclass(frozen=True)
class Split:
    folds: list[tuple[Array, Array]]  # the rows to train on and to validate on
    test: Array
    notes: list[str] = field(default_factory=list)
    excluded_rows: Array = field(
        default_factory=lambda: np.empty(0, int)
    )  # copies that are on no side

    @property
    def training_rows(self) -> Array:
        """The rows that some fold trains on."""
        train, validation = self.folds[0]
        return train if len(self.folds) == 1 else np.union1d(train, validation)


class _Units:
    """The indivisible units of a split: rows or groups of them, with a stratum and maybe a time."""

    def __init__(
        self, rows: Array, strata: Array, groups: Array | None, times: Array | None
    ) -> None:
        self._rows = rows
        self._unit_of_row = (
            np.arange(len(rows))
            if groups is None
            else np.unique(groups[rows], return_inverse=True)[1]
        )
        count = int(self._unit_of_row.max()) + 1
        # A group's stratum is its rarest class, so that every side gets some of that class.
        strata = strata[rows]
        rarest_last = np.argsort(-np.bincount(strata)[strata], kind="stable")
        self._strata = np.zeros(count, int)
        self._strata[self._unit_of_row[rarest_last]] = strata[rarest_last]
        self._times = None
        if times is not None:
            self._times = np.full(count, -np.inf)
            np.maximum.at(self._times, self._unit_of_row, times[rows])
        self.shuffled = np.random.default_rng(0).permutation(count)

    def get_rows(self, units: Array) -> Array:
        return self._rows[np.isin(self._unit_of_row, units)]

    def sort_by_stratum(self, units: Array) -> Array:
        return units[np.argsort(self._strata[units], kind="stable")]

    def hold_out(self, units: Array, share: float) -> tuple[Array, Array]:
        """The remaining units, and the held-out ones."""
        if self._times is not None:
            times = self._times[units]
            # Units with equal times stay together.
            is_held = times > np.quantile(times, 1 - share, method="lower")
            if not is_held.any() and times.min() < times.max():
                is_held = times == times.max()
            return units[~is_held], units[is_held]
        units = self.sort_by_stratum(units)
        _, starts, counts = np.unique(self._strata[units], return_index=True, return_counts=True)
        # Rounding the cumulative sum keeps the total share right however small the strata are.
        quotas = np.diff(np.round(np.cumsum(counts) * share), prepend=0)
        quotas = np.clip(quotas, counts >= 3, counts - 1)
        is_held = np.arange(len(units)) < np.repeat(starts + quotas, counts)
        return units[~is_held], units[is_held]


def split_rows(
    targets: Targets,
    sizes: tuple[int, int, int],
    source: DataSource,
    groups: Array | None,
    times: Array | None,
    duplicates: Duplicates | None = None,
) -> Split:
    """`sizes` counts the rows given to train, validate and test, which come in that order.

    `groups`, `times` and `duplicates` describe the rows given to train.
    """
    row_count, validation_count, test_count = sizes
    _check_sizes(sizes, source)
    validation, test = np.split(np.arange(row_count, sum(sizes)), [validation_count])
    rows, rules = np.arange(row_count), RULES.get()
    is_constrained = groups is not None or times is not None
    if not (validation_count or is_constrained) and (source.folds or 1) == 1:
        is_duplicated = duplicates is not None and not duplicates.are_rare
        train_keys, test_keys = np.split(targets.keys, [row_count])
        if count := rules.find_validation_row_count(train_keys, test_keys, is_duplicated):
            validation, train = np.split(np.random.default_rng(0).permutation(row_count), [count])
            return Split([(np.sort(train), np.sort(validation))], test)

    notes: list[str] = []
    default_share = min(0.2, max(0.05, 10_000 / row_count))
    test_share = default_share if source.test_share is None else source.test_share
    if test_count:
        test_share = 0
    elif (
        validation_count
        and source.test_share is None
        and not rules.draws_test_rows_beside_validation_data
    ):
        # Only the user knows which rows are independent of the training rows.
        notes.append("There is no test score: give --test-data as well as the validation data.")
        test_share = 0
    if validation_count and not test_share:
        return Split([(rows, validation)], test, notes)

    unit_ids, excluded_rows = groups, rows[:0]
    if duplicates is not None and (originals := duplicates.find_originals()) is not None:
        if not is_constrained:
            unit_ids = originals
            copy_count = (originals != rows).sum()
            notes.append(f"Copies of other rows, each kept on its original's side: {copy_count:,}.")
        elif not (duplicates.may_be_chance or duplicates.have_mixed_labels):
            is_excluded = _find_crossing_copies(originals, groups, times)
            rows, excluded_rows = rows[~is_excluded], rows[is_excluded]
    group_name = repr(source.group) if source.group else "subject"
    if len(excluded_rows):
        name = repr(source.time_column) if groups is None else group_name
        notes.append(
            f"Rows left out as copies of a row with another {name}: {len(excluded_rows):,}."
        )

    units = _Units(rows, _compute_strata(targets, row_count), unit_ids, times)
    pool, held_out = units.shuffled, []
    if test_share:
        pool, test_units = units.hold_out(pool, test_share)
        test = units.get_rows(test_units)
        held_out.append(f"{len(test):,} to test")
    rows = units.get_rows(pool)
    is_small = len(rows) < SMALL_ROWS and times is None
    fold_count = source.folds or (min(DEFAULT_FOLDS, len(pool)) if is_small else 1)
    if validation_count:
        folds = [(rows, validation)]
    elif fold_count == 1:
        train, validation = map(units.get_rows, units.hold_out(pool, default_share))
        folds = [(train, validation)]
        held_out.append(f"{len(validation):,} to validate")
    else:
        pool = units.sort_by_stratum(pool)
        fold_rows = [units.get_rows(pool[index::fold_count]) for index in range(fold_count)]
        folds = [(np.setdiff1d(rows, validation), validation) for validation in fold_rows]
    if not all(len(side) for fold in folds for side in fold):
        kind = "times" if times is not None else "rows" if groups is None else "groups"
        raise UsageError(f"There are too few different {kind} to fill every side of the split.")
    if held_out:
        method = "the latest" if times is not None else "at random, stratified by label"
        method += "" if groups is None else f", each {group_name} on one side"
        notes.append(f"Held out of {row_count:,} rows: {' and '.join(held_out)} ({method}).")
    return Split(folds, test, notes, excluded_rows)


def _check_sizes(sizes: tuple[int, int, int], source: DataSource) -> None:
    row_count, validation_count, test_count = sizes
    if row_count < _MIN_ROWS:
        raise UsageError(
            f"There are {row_count} labelled rows, and tuning needs {_MIN_ROWS} or more."
        )
    if validation_count and (source.folds or 1) > 1:
        raise UsageError("--folds cannot go with data that has its own validation rows.")
    if test_count and source.test_share is not None:
        raise UsageError("--test-share cannot go with data that has its own test rows.")


def _find_crossing_copies(originals: Array, groups: Array | None, times: Array | None) -> Array:
    """A mask of the rows whose earliest copy has another group, or else another time.

    Moving them would break up a group or the time order, and merging groups can chain all into one.
    """
    earliest = originals
    if times is not None:
        order = np.argsort(times, kind="stable")
        unique = np.unique_all(originals[order])
        earliest = order[unique.indices][np.searchsorted(unique.values, originals)]
    keys = np.asarray(times if groups is None else groups)
    return np.asarray(keys != keys[earliest])


def _compute_strata(targets: Targets, row_count: int) -> Array:
    keys = targets.keys[:row_count]
    if targets.classes:
        return keys
    bin_count = max(1, min(10, row_count // 20))
    return np.searchsorted(np.quantile(keys, np.arange(1, bin_count) / bin_count), keys)
