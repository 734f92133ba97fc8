"""Finding rows with equal inputs, and telling copies from repeats that arise by chance."""

from functools import cached_property

import numpy as np

from hpo.data.dataset import Array

_BLOCK_BYTES = 1_000_000
_MOSTLY_DISTINCT = 0.9
_MIN_DISTINCT_ROWS = 10  # fewer cannot fill the sides of a split
_FEW_DISTINCT_ROWS = 256
_MANY_REPEATS = 20
_MAX_DISCRETE_LEVELS = 1000
_SAMPLE_ROWS = 4000
# Values of `Duplicates.density`.
_SATURATED, _DENSE, _NEGLIGIBLE = 0.25, 0.02, 1e-6
# A row is the data's mode, such as all zeros, above this share and multiple of the median count.
_MODE_SHARE, _MODE_RATIO = 0.1, 10


def hash_rows(x: Array) -> Array:
    """One int64 per row of the C-contiguous `x`, comparable within this process."""
    rows = x.reshape(len(x), -1).view(f"V{x[0].nbytes}").ravel()
    blocks = np.array_split(rows, 1 + x.nbytes // _BLOCK_BYTES)
    return np.concatenate([np.fromiter(map(hash, block.tolist()), np.int64) for block in blocks])


class Duplicates:
    """The sets of equal rows of `x`, given their `hashes` and `labels`."""

    def __init__(self, x: Array, hashes: Array, labels: Array) -> None:
        self._x, self._labels = x, labels
        unique = np.unique_all(hashes)
        self._first_rows = unique.indices[unique.inverse_indices]  # of each row's set
        self._set_sizes = unique.counts[unique.inverse_indices]
        self._distinct_rows = np.sort(unique.indices)

    @property
    def are_rare(self) -> bool:
        return len(self._distinct_rows) >= _MOSTLY_DISTINCT * len(self._x)

    @cached_property
    def density(self) -> float:
        """The share of the possible rows that occur, taking the inputs as independent."""
        density = float(len(self._distinct_rows))
        sample = self._x[self._distinct_rows[:: 1 + len(self._distinct_rows) // _SAMPLE_ROWS]]
        for values in sample.reshape(len(sample), -1).T:
            counts = np.unique(values, return_counts=True)[1]
            density *= float(((counts / len(values)) ** 2).sum())
            if len(counts) > _MAX_DISCRETE_LEVELS or density < _NEGLIGIBLE:
                return 0.0
        return density

    @cached_property
    def have_mixed_labels(self) -> bool:
        """Whether most repeated rows are in sets with several labels, which copies are not."""
        mixed_sets = self._first_rows[self._labels != self._labels[self._first_rows]]
        return bool(2 * np.isin(self._first_rows, mixed_sets).sum() > (self._set_sizes > 1).sum())

    @property
    def are_natural(self) -> bool:
        """Whether few distinct rows are possible, so that new data would repeat them too."""
        count = len(self._distinct_rows)
        if self.are_rare or count > max(_FEW_DISTINCT_ROWS, len(self._x) / _MANY_REPEATS):
            return False
        return count < _MIN_DISTINCT_ROWS or self.have_mixed_labels or self.density >= _SATURATED

    @property
    def may_be_chance(self) -> bool:
        """Whether independent samples of this data would share many rows."""
        return not self.are_rare and (self.are_natural or self.density >= _DENSE)

    def find_originals(self) -> Array | None:
        """For each row, the index of the first row that it is a copy of. None without copies."""
        if len(self._distinct_rows) == len(self._x) or self.are_natural:
            return None
        median_size = np.median(self._set_sizes[self._distinct_rows])
        is_mode = self._set_sizes > max(_MODE_SHARE * len(self._x), _MODE_RATIO * median_size)
        indices = np.arange(len(self._x))
        originals = np.where(is_mode, indices, self._first_rows)
        return originals if (originals != indices).any() else None
