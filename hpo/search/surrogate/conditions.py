"""Which parameters a define-by-run objective will ask for, inferred from earlier trials."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hpo.search.surrogate.space import CategoricalParameter, SearchSpace


@dataclass(frozen=True)
class Condition:
    """Column `child` is present only if column `parent` is in [low, high] and not `excluded`."""

    child: int
    parent: int
    low: float = -np.inf
    high: float = np.inf
    excluded: tuple[float, ...] = ()

    def evaluate(self, configs: np.ndarray) -> np.ndarray:
        values = configs[:, self.parent]
        holds: np.ndarray = (values >= self.low) & (values <= self.high)
        for choice in self.excluded:
            holds &= values != choice
        return holds


def infer_conditions(
    space: SearchSpace, orders: Sequence[Iterable[str]], configs: np.ndarray
) -> list[Condition]:
    """Return conditions that explain the absent parameters of `configs`, parents before children.

    `orders` has the names of each config's parameters, in the order in which they were chosen.
    A parameter whose absences no conjunction of conditions explains counts as always present.
    """
    is_present = ~np.isnan(configs)
    conditions_by_depth = []
    for child in np.flatnonzero(is_present.any(axis=0) & ~is_present.all(axis=0)).tolist():
        rows = is_present[:, child]
        names = list(orders[np.flatnonzero(rows)[-1]])
        parents = [
            space.columns[name] for name in names[: names.index(space.parameters[child].name)]
        ]
        options = [
            _fit_condition(space, child, parent, configs[rows, parent], configs[~rows, parent])
            for parent in sorted(parents, key=lambda parent: _is_continuous(space, parent))
            if is_present[rows, parent].all()
        ]
        unexplained, chosen = configs[~rows], []
        while len(unexplained) and options:
            counts = [option.evaluate(unexplained).sum() for option in options]
            if min(counts) == len(unexplained):
                break
            chosen.append(options.pop(int(np.argmin(counts))))
            unexplained = unexplained[chosen[-1].evaluate(unexplained)]
        if not len(unexplained):
            conditions_by_depth += [(len(parents), condition) for condition in chosen]
    return [condition for _, condition in sorted(conditions_by_depth, key=lambda pair: pair[0])]


def apply_conditions(conditions: Sequence[Condition], configs: np.ndarray) -> np.ndarray:
    """Return a copy of `configs` with NaN for each parameter whose conditions do not hold."""
    configs = configs.copy()
    for condition in conditions:
        configs[~condition.evaluate(configs), condition.child] = np.nan
    return configs


def _is_continuous(space: SearchSpace, column: int) -> bool:
    return getattr(space.parameters[column].distribution, "step", 1) is None


def _fit_condition(
    space: SearchSpace, child: int, parent: int, present: np.ndarray, absent: np.ndarray
) -> Condition:
    """Separate the parent's values where the child is `present` from those where it is `absent`."""
    absent = absent[~np.isnan(absent)]
    if isinstance(space.parameters[parent], CategoricalParameter):
        return Condition(child, parent, excluded=tuple({*absent.tolist()} - {*present.tolist()}))
    low, high = present.min(), present.max()
    below = absent[absent < low].max(initial=-np.inf)
    above = absent[absent > high].min(initial=np.inf)
    return Condition(child, parent, (low + below) / 2, (high + above) / 2)
