"""The fixed encoding of a row: scaled numbers, bins, missing-value indicators and categories."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpo.data.dataset import Array
from hpo.data.profile import CategoryProfile, NumericProfile
from hpo.training.tabular.layout import Layout

_SOFT_LIMIT = 3.0  # that robustly scaled numbers approach, in interquartile ranges
_MAX_MAGNITUDE = 1e6  # of a scaled number, so that its square is finite
_MIN_SPREAD = 1e-30  # so that a scale is finite in float32


class _Features(NamedTuple):
    """Each is `clip((x[source] - center) * scale, low, high)`, or `missing` where `x` is NaN."""

    source: Array
    center: Array
    scale: Array
    low: Array
    high: Array
    missing: Array

    def compute_values(self, ops: Any, x: Any) -> Any:
        values = ops.multiply(
            ops.subtract(ops.take(x, self.source, axis=1), self.center), self.scale
        )
        clipped = ops.minimum(ops.maximum(values, self.low), self.high)
        return ops.where(ops.isnan(values), self.missing, clipped)


@dataclass(frozen=True)
class Encoder:
    numbers: _Features | None
    is_robust: bool
    others: _Features | None
    embedded: tuple[CategoryProfile, ...]

    def encode_rows(self, ops: Any, x: Any) -> Any:
        """Rows of `Dataset.x` as a network's inputs. `ops` is NumPy or `keras.ops`."""
        blocks = []
        if self.numbers:
            values = self.numbers.compute_values(ops, x)
            if self.is_robust:  # RealMLP's smooth clipping
                squares = ops.square(ops.multiply(values, _create_constant(1 / _SOFT_LIMIT)))
                values = ops.divide(values, ops.sqrt(ops.add(squares, _create_constant(1))))
            blocks.append(values)
        if self.others:
            blocks.append(self.others.compute_values(ops, x))
        first_index = 0
        for category in self.embedded:
            factors = np.array(category.column.index_factors, np.float32)
            terms = ops.multiply(x[:, category.start : category.start + len(factors)], factors)
            blocks.append(
                ops.add(ops.sum(terms, axis=1, keepdims=True), _create_constant(first_index))
            )
            first_index += category.count
        return ops.concatenate(blocks, axis=1) if blocks[1:] else blocks[0]


def create_encoder(layout: Layout) -> Encoder:
    is_robust = layout.params.numeric_scaling == "robust"
    others = [
        _describe_bins(number, count)
        for number, count in zip(layout.numbers, layout.bin_counts, strict=False)
        if count
    ]
    for number in layout.indicators:
        share = number.missing_share
        others.append((number.index, 0, 0, -share, -share, 1 - share))
    for column in layout.one_hot:
        indices = column.start + np.arange(len(column.shares))
        others.append((indices, column.shares, 1, -1, 1, 0))
    return Encoder(
        _join_features([_describe_scaling(number, is_robust) for number in layout.numbers]),
        is_robust,
        _join_features(others),
        layout.embedded,
    )


def _create_constant(value: float) -> Array:
    """Keras saves an array with its type, but not a NumPy scalar."""
    return np.array([value], np.float32)


def _join_features(descriptions: list[tuple[Any, ...]]) -> _Features | None:
    """Each description has the fields of `_Features`, as numbers or arrays."""
    if not descriptions:
        return None
    blocks = [np.array(np.broadcast_arrays(*fields)).reshape(6, -1) for fields in descriptions]
    index, *fields = np.hstack(blocks).astype(np.float32)
    return _Features(index.astype(np.int32), *fields)


def _describe_scaling(number: NumericProfile, is_robust: bool) -> tuple[Any, ...]:
    center, spread = number.mean, number.deviation
    if is_robust and len(number.values) > 1:
        low, center, high = number.compute_quantiles(np.array([0.25, 0.5, 0.75]))
        spread = high - low or np.ptp(number.values) / 2
    # An input that is constant in training has untrained weights, so its scale is 0.
    scale = 1 / spread if spread > _MIN_SPREAD and len(number.values) > 1 else 0
    return number.index, center, scale, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, 0


def _describe_bins(number: NumericProfile, count: int) -> tuple[Any, ...]:
    """The piecewise-linear encoding of Gorishniy et al., with each feature centred."""
    values = number.values
    # Half of the weight is by distinct value, so that one frequent value does not take all bins.
    shares = (number.shares + 1 / len(values)) / 2
    quantiles = number.compute_quantiles(np.linspace(0, 1, count + 1), shares)
    steps = np.arange(count + 1)
    positions = np.maximum.accumulate(values.searchsorted(quantiles) - steps)
    edges = values[np.minimum(positions, len(values) - 1 - count) + steps]  # all distinct
    starts, widths = edges[:-1], np.maximum(np.diff(edges), _MIN_SPREAD)
    means = number.shares @ np.clip((values[:, None] - starts) / widths, 0, 1)
    return number.index, starts + means * widths, 1 / widths, -means, 1 - means, 0
