"""A declared space in Optuna's terms: its distributions, and its calls of `trial.suggest_*`."""

from collections.abc import Sequence

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo.space.domains import Choice, Domain, Range, is_number
from hpo.space.parameters import Params, Value
from hpo.space.space import Space


def merge_domains(domains: Sequence[Domain]) -> BaseDistribution:
    """One distribution that covers all of a parameter's cases, as Optuna's storage requires."""
    ranges = [domain for domain in domains if isinstance(domain, Range)]
    values = [value for domain in domains if isinstance(domain, Choice) for value in domain.values]
    if not ranges:
        return CategoricalDistribution(tuple(dict.fromkeys(values)))
    bounds = [*filter(is_number, values), *(b for item in ranges for b in (item.low, item.high))]
    low, high = min(bounds), max(bounds)
    log = low > 0 and all(item.log for item in ranges)
    if all(item.is_integer for item in ranges) and all(isinstance(item, int) for item in values):
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def get_distributions(space: Space) -> dict[str, BaseDistribution]:
    return {
        name: merge_domains([case.domain for case in cases]) for name, cases in space.cases.items()
    }


class CaseSpace:
    """Each case is an Optuna parameter of its own: Adam's best rate says nothing about SGD's."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._cases = {
            (name, case.domain): (
                f"{name}#{index}" if cases[1:] else name,
                merge_domains([case.domain]),
            )
            for name, cases in space.cases.items()
            for index, case in enumerate(cases)
            if case.domain.size > 1
        }

    def convert_params(self, params: Params) -> tuple[Params, dict[str, BaseDistribution]]:
        """A config's Optuna parameters and their distributions."""
        values, distributions = {}, {}
        for name, value in params.items():
            domain = self._space.get_domain(name, params)
            if domain and (name, domain) in self._cases and value in domain:
                key, distributions[key] = self._cases[name, domain]
                values[key] = value
        return values, distributions

    def suggest_config(self, trial: optuna.Trial) -> Params:
        return self._space.build_config(lambda name, domain: self._suggest(trial, name, domain))

    def _suggest(self, trial: optuna.Trial, name: str, domain: Domain) -> Value:
        if domain.size == 1:
            return domain.get_value(0)
        key = self._cases[name, domain][0]
        if not isinstance(domain, Range):
            return trial.suggest_categorical(key, domain.values)
        if domain.is_integer:
            value: float = trial.suggest_int(key, int(domain.low), int(domain.high), log=domain.log)
        else:
            value = trial.suggest_float(key, domain.low, domain.high, log=domain.log)
        return domain.get_value(domain.get_position(value))  # on the range's steps, and rounded
