"""The transform of a regression's targets for training, and its inverse inside the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.data.dataset import Array, Dataset
from hpo.space.parameters import Tabular

_OFFSET_LEVEL = 0.2  # the quantile of the excesses over the minimum that `log` adds to each
_LOG_MARGIN = 1.0  # by which an output may exceed the largest transformed target


@dataclass(frozen=True)
class TargetTransform:
    """The network fits `(t - center) / spread`, where `t` is `y` or `log(y - origin)`.

    Each array has one value for each target.
    """

    minimum: Array  # of the training targets
    origin: Array | None
    center: Array
    spread: Array
    max_output: Array  # of the network, so that the exponential is bounded

    def transform_targets(self, y: Array) -> Array:
        # A refit also trains on the validation rows, which may be below the origin.
        t = y if self.origin is None else np.log(np.maximum(y, self.minimum) - self.origin)
        return np.asarray((t - self.center) / self.spread)

    def invert_outputs(self, ops: Any, outputs: Any, dtype: str) -> Any:
        """`outputs` must have `dtype`. `ops` is NumPy or `keras.ops`."""
        if self.origin is not None:
            outputs = ops.minimum(outputs, self.max_output.astype(dtype))
        y = ops.add(ops.multiply(outputs, self.spread.astype(dtype)), self.center.astype(dtype))
        if self.origin is not None:
            y = ops.add(ops.exp(y), self.origin.astype(dtype))
        if (self.minimum < 0).all():
            return y
        # Half of the minimum keeps a positive target positive, and lets a trend continue downward.
        floor = np.where(self.minimum >= 0, self.minimum / 2, np.finfo(np.float32).min)
        return ops.maximum(y, floor.astype(dtype))

    def compute_mean_correction(self, y: Array, predictions: Array, weights: Array | None) -> Array:
        """What to add to the outputs, since the exponential of a mean logarithm is too low."""
        assert self.origin is not None
        expected, actual = (
            np.average(np.maximum(values, self.minimum) - self.origin, 0, weights)
            for values in (y, predictions)
        )
        return np.asarray(np.log(expected / actual) / self.spread)


def fit_target_transform(params: Tabular, data: Dataset) -> TargetTransform:
    y = data.y[data.training_rows].reshape(-1, data.schema.outputs)
    minimum, origin, t = y.min(0), None, y
    if params.target_transform == "log":
        excesses = (column[column > 0] for column in (y - minimum).T)
        origin = minimum - [np.quantile(v, _OFFSET_LEVEL) if len(v) else 1 for v in excesses]
        t = np.log(y - origin)
    center, deviation = t.mean(0), t.std(0)
    spread = np.where(deviation > 0, deviation, 1)
    max_output = (t.max(0) + _LOG_MARGIN - center) / spread
    return TargetTransform(minimum, origin, center, spread, max_output)
