"""The regression's terms: basis functions of one parameter, or of a pair.

Each basis is orthonormal and has mean zero under a uniform distribution of the parameter. The
variance that a term contributes under that distribution is therefore the sum of its squared
coefficients, however unevenly the search sampled.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpo.report.importance.ranks import Floats

_MAX_LEVELS = 64  # a parameter with more distinct numbers is rounded to this many
_MAX_ORDINAL_LEVELS = 12  # up to this many distinct numbers count as evenly spaced
_DEGREE_VARIANCES = np.array([1, 1, 0.25, 0.12, 0.06, 0.04, 0.03, 0.02])  # prior, of polynomials
_MAX_INTERACTIONS = 12
_MAIN_PRIOR = 0.5  # the probability that a parameter has an effect
_EXPECTED_INTERACTIONS = 1.0


@dataclass(frozen=True)
class Term:
    names: tuple[str, ...]  # the parameters that share its variance; empty for a covariate
    features: Floats  # (trials, functions); zero where a parameter is inactive
    variances: Floats  # the relative prior variance of each function's coefficient
    active_fraction: float
    prior: float = _MAIN_PRIOR  # the probability that its coefficients are not all zero
    interaction_width: int = 2  # the number of leading functions that enter interactions


def build_main_term(names: tuple[str, ...], values: Floats, is_ordered: bool) -> Term | None:
    """Return None if `values` are constant. NaN marks a trial without the parameter."""
    is_active = ~np.isnan(values)
    distinct, levels = np.unique(values[is_active], return_inverse=True)
    if (level_count := len(distinct)) < 2:
        return None
    if is_ordered and level_count > _MAX_ORDINAL_LEVELS:
        positions = (values[is_active] - distinct[0]) / np.ptp(distinct)
        levels, level_count = np.rint(positions * (_MAX_LEVELS - 1)).astype(int), _MAX_LEVELS
    if is_ordered:
        variances = _DEGREE_VARIANCES[: level_count - 1]
        functions = np.vander(np.linspace(-1, 1, level_count), len(variances) + 1, increasing=True)
    else:
        variances = np.ones(level_count - 1)
        functions = np.c_[np.ones(level_count), np.eye(level_count, level_count - 1)]
    basis = np.linalg.qr(functions).Q[:, 1:] * np.sqrt(level_count)
    features = np.zeros((len(values), len(variances)))
    features[is_active] = basis[levels]
    width = 2 if is_ordered else 5
    return Term(names, features, variances, float(is_active.mean()), interaction_width=width)


def select_interactions(main_terms: Sequence[Term], target: Floats) -> list[Term]:
    """Return the pairs whose products correlate most with the residual of an additive fit.

    A pair's prior is set by the number of all pairs, so this selection does not inflate it.
    """
    pairs = list(itertools.combinations(range(len(main_terms)), 2))
    features = np.hstack([term.features * np.sqrt(term.variances) for term in main_terms])
    features -= features.mean(axis=0)
    penalty = np.eye(features.shape[1]) * len(main_terms) * 4
    residual = target - features @ np.linalg.solve(
        features.T @ features + penalty, features.T @ target
    )
    factors = [term.features[:, : term.interaction_width] for term in main_terms]
    centered = [factor - factor.mean(axis=0) for factor in factors]

    def compute_score(pair: tuple[int, int]) -> float:
        first, second = centered[pair[0]], centered[pair[1]]
        squared_norms = (first**2).T @ second**2 + 1
        return float(np.max(((first.T * residual) @ second) ** 2 / squared_norms))

    interactions = []
    for first, second in sorted(pairs, key=compute_score, reverse=True)[:_MAX_INTERACTIONS]:
        products = (factors[first][:, :, None] * factors[second][:, None]).reshape(len(target), -1)
        interactions.append(
            Term(
                main_terms[first].names + main_terms[second].names,
                products,
                np.ones(products.shape[1]),
                active_fraction=float(products.any(axis=1).mean()),
                prior=_EXPECTED_INTERACTIONS / (len(pairs) + 4),
            )
        )
    return interactions
