"""A bounded sample of the validation rows, on which a saved model can run without the data."""

import numpy as np

from hpo.data.dataset import Array, Dataset

_MIN_ROWS, _MAX_ROWS = 16, 4000
_MAX_VALUES = 1_000_000
_MAX_IMAGES = 64  # they serve only to verify an export


def select_validation_sample(data: Dataset) -> dict[str, Array]:
    """Arrays for an .npz file: the `Dataset`'s fields in those rows, and each row's fold."""
    rows = data.validation_rows
    max_rows = _MAX_IMAGES if data.schema.kind == "image" else _MAX_ROWS
    row_count = min(max_rows, max(_MIN_ROWS, _MAX_VALUES // data.x[0].size))
    indices = np.sort(np.random.default_rng(0).permutation(len(rows))[:row_count])
    folds = np.repeat(np.arange(len(data.folds)), [len(fold.validation) for fold in data.folds])
    rows = rows[indices]
    arrays = {
        "sample_x": data.x[rows],
        "sample_y": data.y[rows],
        "sample_folds": folds[indices],
        "sample_weights": data.get_weights(rows),
        "sample_center": data.input_center,
    }
    return {name: array for name, array in arrays.items() if array is not None}
