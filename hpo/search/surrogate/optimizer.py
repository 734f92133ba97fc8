"""An evolutionary search for the config with the highest acquisition score."""

from collections.abc import Callable

import numpy as np

from hpo.search.surrogate.space import SearchSpace

GENERATION_COUNT = 4


def rank_candidates(
    score: Callable[[np.ndarray], np.ndarray],
    leaders: np.ndarray,
    space: SearchSpace,
    fixed: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the configs that evolve from `leaders`, best first. `fixed` is NaN where free."""
    uniform = _sample_uniform(space, 96, rng)
    parents = leaders[:4]
    configs, scores = np.empty((0, len(fixed))), np.empty(0)
    for generation in range(GENERATION_COUNT):
        offspring = _mutate(space, parents[rng.integers(len(parents), size=128)], rng)
        if generation == 0:
            offspring = np.vstack([offspring, uniform])
        offspring = np.where(np.isnan(fixed), offspring, fixed)
        scores = np.append(scores, score(offspring))
        order = np.argsort(-scores, kind="stable")
        configs, scores = np.vstack([configs, offspring])[order], scores[order]
        parents = configs[:4]
    return configs


def _sample_uniform(space: SearchSpace, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([parameter.sample(rng.random(count)) for parameter in space.parameters])


def _mutate(space: SearchSpace, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Perturb a random subset of each parent's coordinates, at a random scale for each parent."""
    count, dimension = parents.shape
    if np.isnan(parents).any():
        parents = np.where(np.isnan(parents), _sample_uniform(space, count, rng), parents)
    scales = 0.3 * np.exp(-5 * rng.random((count, 1)) ** 2)
    is_mutated = rng.random((count, dimension)) < rng.random((count, 1))
    is_mutated[np.arange(count), rng.integers(dimension, size=count)] = True
    scales = scales * is_mutated
    return np.column_stack(
        [p.perturb(parents[:, i], scales[:, i], rng) for i, p in enumerate(space.parameters)]
    )
