"""The search space that a study's trials reveal, and its encoding for the models.

A config is a row of coordinates: a categorical parameter's choice index, or a numeric parameter's
position in [0, 1] within the union of all its ranges. NaN marks an absent parameter.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

type NumericDistribution = FloatDistribution | IntDistribution


def count_values(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    numeric = cast(NumericDistribution, distribution)
    if numeric.step is None:
        return 1 if numeric.single() else math.inf
    return round((numeric.high - numeric.low) / numeric.step) + 1


def get_value_index(distribution: BaseDistribution, value: float) -> int:
    """Return the index of a discrete `value`, which is in Optuna's internal form."""
    if isinstance(distribution, CategoricalDistribution):
        return int(value)
    numeric = cast(NumericDistribution, distribution)
    return round((value - numeric.low) / (numeric.step or 1))


def get_indexed_value(distribution: BaseDistribution, index: int) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return index
    numeric = cast(NumericDistribution, distribution)
    return min(numeric.low + index * (numeric.step or 0), numeric.high)


class CategoricalParameter:
    def __init__(self, name: str, distribution: CategoricalDistribution) -> None:
        self.name = name
        self.distribution = distribution
        self.feature_count = len(distribution.choices)

    def encode(self, value: Any) -> float:
        try:
            return self.distribution.to_internal_repr(value)
        except ValueError:
            return math.nan

    def decode(self, coordinate: float) -> float:
        return coordinate

    def sample(self, quantiles: np.ndarray) -> np.ndarray:
        return np.asarray(np.floor(quantiles * self.feature_count))

    def perturb(self, column: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> Any:
        is_changed = rng.random(len(column)) < np.sqrt(scales)
        return np.where(is_changed, self.sample(rng.random(len(column))), column)

    def get_features(self, column: np.ndarray) -> np.ndarray:
        """Return one-hot features. Two choices are as far apart as the ends of a numeric range."""
        return np.asarray((column[:, None] == np.arange(self.feature_count)) * math.sqrt(0.5))


class NumericParameter:
    """A parameter that is sampled from `distribution`, and whose ranges span `bounds`."""

    feature_count = 1

    def __init__(
        self, name: str, distribution: NumericDistribution, bounds: tuple[float, float]
    ) -> None:
        self.name = name
        self.distribution = distribution
        self._offset, self._width = bounds[0], (bounds[1] - bounds[0]) or 1.0
        self._low, self._high = (np.array(get_bounds(distribution)) - self._offset) / self._width

    def encode(self, value: Any) -> float:
        if not isinstance(value, int | float | np.number) or (self.distribution.log and value <= 0):
            return math.nan
        position = math.log(value) if self.distribution.log else float(value)
        return (position - self._offset) / self._width

    def decode(self, coordinates: Any) -> Any:
        """Return the values of `distribution` that are nearest to `coordinates`."""
        low, high, step = self.distribution.low, self.distribution.high, self.distribution.step
        values = coordinates * self._width + self._offset
        if self.distribution.log:
            values = np.exp(values)
        if step is not None:
            values = low + np.rint((values - low) / step) * step
        return np.minimum(np.maximum(values, low), high)

    def sample(self, quantiles: np.ndarray) -> np.ndarray:
        return np.asarray(self._round(self._low + quantiles * (self._high - self._low)))

    def perturb(self, column: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> Any:
        return self._round(column + scales * rng.standard_normal(len(column)))

    def _round(self, column: np.ndarray) -> Any:
        column = np.minimum(np.maximum(column, self._low), self._high)
        if self.distribution.step is None:
            return column
        values = self.decode(column)
        return ((np.log(values) if self.distribution.log else values) - self._offset) / self._width

    def get_features(self, column: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(column), 0.0, column - 0.5)[:, None]


type Parameter = CategoricalParameter | NumericParameter


def get_bounds(distribution: NumericDistribution) -> tuple[float, float]:
    """Return the range on the distribution's own scale, with half a step added at each end."""
    margin = (distribution.step or 0) / 2
    low, high = distribution.low - margin, distribution.high + margin
    return (math.log(low), math.log(high)) if distribution.log else (low, high)


class SearchSpace:
    """The parameters of `trials`, in the order of their names. The last distribution is current."""

    def __init__(self, distributions: Iterable[dict[str, BaseDistribution]]) -> None:
        variants: dict[str, list[BaseDistribution]] = {}
        previous = None
        for current in map(dict.copy, distributions):  # another thread may be adding to one
            if current != previous:
                for name, distribution in current.items():
                    variants.setdefault(name, []).append(distribution)
            previous = current
        self.parameters = [_create_parameter(name, variants[name]) for name in sorted(variants)]
        self.columns = {parameter.name: index for index, parameter in enumerate(self.parameters)}
        counts = [parameter.feature_count for parameter in self.parameters]
        self.feature_columns = np.repeat(np.arange(len(counts)), counts)

    def encode(self, trials: Sequence[FrozenTrial]) -> np.ndarray:
        rows = [
            [p.encode(params[p.name]) if p.name in params else math.nan for p in self.parameters]
            for params in (trial.params for trial in trials)
        ]
        return np.array(rows, float).reshape(len(trials), len(self.parameters))

    def get_features(self, configs: np.ndarray) -> np.ndarray:
        blocks = (p.get_features(configs[:, i]) for i, p in enumerate(self.parameters))
        return np.hstack([configs[:, :0], *blocks])  # a space may have no parameter


def _create_parameter(name: str, variants: list[BaseDistribution]) -> Parameter:
    current = variants[-1]
    if isinstance(current, CategoricalDistribution):
        return CategoricalParameter(name, current)
    numeric = cast(NumericDistribution, current)
    bounds = [
        get_bounds(variant)
        for variant in variants
        if isinstance(variant, FloatDistribution | IntDistribution) and variant.log == numeric.log
    ]
    lows, highs = zip(*bounds, strict=True)
    return NumericParameter(name, numeric, (min(lows), max(highs)))
