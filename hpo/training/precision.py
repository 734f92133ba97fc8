"""The floating-point type of a model's predictions."""

from hpo.data.dataset import Dataset

# Beyond this ratio of mean to standard deviation, float32 resolves under 4 digits of the spread.
_MAX_FLOAT32_OFFSET = 1000


def choose_output_dtype(data: Dataset) -> str:
    scaling = data.folds[0].scaling
    has_offset = (abs(scaling.target_center) > _MAX_FLOAT32_OFFSET * scaling.target_spread).any()
    return "float64" if has_offset else "float32"
