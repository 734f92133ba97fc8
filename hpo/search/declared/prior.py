"""Which configs of a declared space are plausible before there is evidence."""

from collections.abc import Sequence

import numpy as np

from hpo.search.declared.encoding import ConfigEncoder
from hpo.search.surrogate.gaussian_process import compute_squared_distances
from hpo.search.surrogate.proposal import sample_design
from hpo.search.surrogate.space import NumericParameter
from hpo.space.parameters import Params

# Of the log density, in coordinates from 0 to 1.
_CONFIG_WEIGHT, _NEUTRAL_WEIGHT, _CENTRE_WEIGHT = 20, 12, 25
_ACTIVE_PENALTY = 0.5  # a value next to its neutral one costs time, and changes nothing
_DESIGN_DEVIATION = 0.25
_NEUTRAL_PROBABILITY = 0.75


class SpacePrior:
    """Near the given `configs`. Without any, near each range's neutral end or else its centre."""

    def __init__(self, encoder: ConfigEncoder, configs: Sequence[Params]) -> None:
        self._space = encoder.search_space
        self._features = encoder.get_features(encoder.encode(configs))
        self._neutral = encoder.find_neutral_coordinates()
        self._has_neutral = ~np.isnan(self._neutral)
        parameters = self._space.parameters
        self._is_numeric = np.array([isinstance(p, NumericParameter) for p in parameters], bool)
        self.has_configs = bool(configs)

    def compute_log_density(self, configs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Up to a constant. `configs` has NaN for each inactive parameter."""
        offsets = np.abs(configs - self._neutral)
        log_density = -_ACTIVE_PENALTY * (offsets > 0).sum(axis=1)
        if self.has_configs:
            distances = compute_squared_distances(features, self._features)
            return np.asarray(log_density - _CONFIG_WEIGHT * distances.min(axis=1))
        from_neutral = np.nansum(offsets, axis=1)
        centred = configs[:, self._is_numeric & ~self._has_neutral] - 0.5
        return np.asarray(
            log_density
            - _NEUTRAL_WEIGHT * from_neutral
            - _CENTRE_WEIGHT * np.nansum(centred**2, axis=1)
        )

    def sample_design(self, tried: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Plausible numbers, and the choices that are rarest in `tried`."""
        config = sample_design(self._space, tried, False, rng)
        numbers = np.clip(rng.normal(0.5, _DESIGN_DEVIATION, len(config)), 0, 1)
        is_neutral = self._has_neutral & (rng.random(len(config)) < _NEUTRAL_PROBABILITY)
        return np.where(is_neutral, self._neutral, np.where(self._is_numeric, numbers, config))
