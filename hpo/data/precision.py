"""Centring numbers whose differences float32 cannot resolve, such as timestamps."""

import numpy as np

from hpo.data.dataset import Array, iterate_blocks
from hpo.data.rules import RULES
from hpo.errors import UsageError

# Up to this ratio of magnitude to range, float32 resolves 4,096 steps of the range or more.
_MAX_MAGNITUDE_RATIO = 2048
_ROUNDING_STEPS = 4  # a range of so few float64 steps is rounding error in a constant
_FLOAT32_MAX = np.finfo(np.float32).max


def compute_center(values: Array, rows: Array) -> Array:
    """For each input, the midrange of `values[rows]` if narrowing needs it, else 0."""
    if not RULES.get().centers_values:
        return np.zeros(values.shape[1:])
    extremes = [
        (np.fmin.reduce(block), np.fmax.reduce(block)) for block in iterate_blocks(values, rows)
    ]
    minima, maxima = np.array(extremes, np.float64).swapaxes(0, 1)
    low, high = np.fmin.reduce(minima), np.fmax.reduce(maxima)
    with np.errstate(invalid="ignore", over="ignore"):
        center, extent = (low + high) / 2, high - low
        magnitude = np.abs(center)
        varies = extent > _ROUNDING_STEPS * np.spacing(magnitude)
        return np.where(varies & (magnitude > _MAX_MAGNITUDE_RATIO * extent), center, 0.0)


def check_range(values: Array, location: str) -> None:
    """Refuses numbers that are infinite as float32."""
    if values.dtype.kind == "f" and (overflows := np.abs(values) > _FLOAT32_MAX).any():
        row = np.unravel_index(overflows.argmax(), values.shape)[0]
        raise UsageError(
            f"{location} has an infinite number, or one beyond 3e38, in row {row + 1}."
        )


def narrow_values(values: Array, center: Array | None) -> Array:
    """A new float32 array of `values - center`, subtracted in float64."""
    narrowed = np.empty(values.shape, np.float32)
    if center is None or not center.any():
        narrowed[...] = values
    else:
        np.subtract(values, center, out=narrowed, dtype=np.float64)
    return narrowed
