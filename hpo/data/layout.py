"""Rows of two dimensions, which are either grey images or sequences of (steps, channels)."""

from dataclasses import replace

import numpy as np

from hpo.data.dataset import Array, Dataset, iterate_blocks, make_fold
from hpo.data.rules import RULES
from hpo.schema import InputKind, Schema

_MIN_IMAGE_SIDE, _MIN_SQUARISH_RATIO = 8, 0.8
# Of a column's range to the widest one. An 8-bit image cannot have a smaller minimum.
_MIN_RANGE_RATIO, _MIN_MEDIAN_RANGE_RATIO = 1 / 256, 1 / 4


def infer_kind(values: Array, rows: Array) -> InputKind:
    """Two dimensions are an image if the columns share a scale and the shape is an image's."""
    if values.ndim != 3:
        return "image" if values.ndim == 4 else "array"
    if values.dtype == np.uint8 or not RULES.get().detects_sequences:
        return "image"
    extremes = [
        (np.fmin.reduce(block, (0, 1)), np.fmax.reduce(block, (0, 1)))
        for block in iterate_blocks(values, rows)
    ]
    minima, maxima = np.array(extremes, np.float64).swapaxes(0, 1)
    low = np.fmin.reduce(minima)
    ranges = np.fmax.reduce(maxima) - low
    ranges = ranges[(ranges > 0) & np.isfinite(ranges)]
    shares_scale = not ranges.size or (
        ranges.min() >= _MIN_RANGE_RATIO * ranges.max()
        and np.median(ranges) >= _MIN_MEDIAN_RANGE_RATIO * ranges.max()
    )
    short, long = sorted(values.shape[1:])
    is_squarish = short >= _MIN_SQUARISH_RATIO * long
    has_image_shape = is_squarish or (short >= _MIN_IMAGE_SIDE and low.min() >= 0)
    return "image" if shares_scale and has_image_shape else "sequence"


def has_two_layouts(schema: Schema) -> bool:
    return len(schema.raw_shape) == 2 and schema.input_shape[:2] == schema.raw_shape


def convert_layout(data: Dataset) -> Dataset:
    """Sequences as grey images, or the reverse, with that kind's scaling. `x` is not copied."""
    shape, center = data.schema.raw_shape, data.input_center
    changes: dict[str, object] = {"kind": "sequence", "pixel_peak": None}
    if data.schema.kind == "sequence":
        shape = (*shape, 1)
        changes = {"kind": "image", "pixel_peak": find_pixel_peak(data.x)}
    schema = data.schema.model_copy(update=changes | {"input_shape": shape})
    x = data.x.reshape(-1, *shape)
    return replace(
        data,
        x=x,
        schema=schema,
        folds=tuple(make_fold(x, data.y, schema, f.train, f.validation) for f in data.folds),
        input_center=None if center is None else center.reshape(shape),
    )


def find_pixel_peak(x: Array) -> float | None:
    """As `Schema.pixel_peak`."""
    if x.dtype != np.uint8 and np.nanmin(x) < 0:
        return 0.0
    peak = float(x.max() if x.dtype == np.uint8 else np.nanmax(x))
    return None if 127 < peak <= 255 else peak
