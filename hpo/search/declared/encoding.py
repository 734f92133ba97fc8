"""A declared space's configs as the surrogate's coordinates.

A number is its position in the case that applies, so a rate that is high for one optimizer is near
one that is high for another.
"""

import math
from collections.abc import Sequence

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo.search.surrogate.space import SearchSpace
from hpo.space.domains import Choice, Domain, Range, is_number
from hpo.space.parameters import Params, Value
from hpo.space.space import Space
from hpo.store.records import Trial


class ConfigEncoder:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._distributions = {
            name: _choose_distribution([case.domain for case in space.cases[name]])
            for name in space.list_searched_names()
        }
        self.search_space = SearchSpace([self._distributions])
        self.get_features = self.search_space.get_features
        self._trial_rows: dict[Trial, np.ndarray] = {}

    def encode(self, configs: Sequence[Params]) -> np.ndarray:
        names = self.search_space.columns
        rows = [[self._encode_value(name, params) for name in names] for params in configs]
        return np.array(rows, float).reshape(len(configs), len(names))

    def encode_trials(self, trials: Sequence[Trial]) -> np.ndarray:
        new = [trial for trial in trials if trial not in self._trial_rows]
        self._trial_rows.update(zip(new, self.encode([trial.params for trial in new]), strict=True))
        rows = [self._trial_rows[trial] for trial in trials]
        return np.reshape(rows, (len(trials), len(self._distributions)))

    def get_trial_features(self, trials: Sequence[Trial]) -> np.ndarray:
        return self.get_features(self.encode_trials(trials))

    def decode(self, coordinates: np.ndarray) -> Params:
        def choose_value(name: str, domain: Domain) -> Value:
            if domain.size == 1:
                return domain.get_value(0)
            coordinate = float(coordinates[self.search_space.columns[name]])
            distribution = self._distributions[name]
            if not isinstance(distribution, CategoricalDistribution):
                return _sort_choices(domain).get_value(coordinate)
            value = distribution.choices[int(coordinate)]
            position = (coordinate + 0.5) / len(distribution.choices)
            return value if value in domain else domain.get_value(position)

        return self._space.build_config(choose_value)

    def find_neutral_coordinates(self) -> np.ndarray:
        """The end of each linear range that starts at 0 or ends at 1, and NaN for the others.

        Adding 0 or multiplying by 1 changes nothing: such an end usually turns a feature off.
        """
        coordinates = np.full(len(self._distributions), np.nan)
        for name, column in self.search_space.columns.items():
            domain = _sort_choices(self._space.cases[name][0].domain)
            is_log = isinstance(domain, Range) and domain.log
            if not (is_log or isinstance(self._distributions[name], CategoricalDistribution)):
                for position in (1, 0):
                    if domain.get_value(position) == position:
                        coordinates[column] = domain.get_position(position)
        return coordinates

    def _encode_value(self, name: str, params: Params) -> float:
        domain = self._space.get_domain(name, params)
        if domain is None or name not in params or params[name] not in domain:
            return math.nan
        distribution = self._distributions[name]
        if isinstance(distribution, CategoricalDistribution):
            return distribution.to_internal_repr(params[name])
        return _sort_choices(domain).get_position(params[name]) if domain.size > 1 else math.nan


def _is_numeric(domain: Domain) -> bool:
    return isinstance(domain, Range) or all(map(is_number, domain.values))


def _sort_choices(domain: Domain) -> Domain:
    if isinstance(domain, Choice) and _is_numeric(domain):
        return Choice(tuple(sorted(filter(is_number, domain.values))))
    return domain


def _choose_distribution(domains: Sequence[Domain]) -> BaseDistribution:
    searched = [domain for domain in domains if domain.size > 1]
    if not all(map(_is_numeric, searched)):
        listed = (domain.values for domain in domains if isinstance(domain, Choice))
        return CategoricalDistribution(tuple(dict.fromkeys(v for values in listed for v in values)))
    sizes = {math.inf if isinstance(item, Range) and item.log else item.size for item in searched}
    if len(sizes) == 1 and (size := sizes.pop()) < math.inf:
        return IntDistribution(0, int(size) - 1)
    return FloatDistribution(0, 1)
