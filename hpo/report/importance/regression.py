"""Linear regression with a spike-and-slab prior on each term, by Gibbs sampling.

The posterior conditions on the parameters that were tried, so it holds for any sampler that
chooses them from earlier results.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from hpo.report.importance.ranks import Floats
from hpo.report.importance.terms import Term

_CHAIN_COUNT, _WARM_UP_SWEEPS, _KEPT_SWEEPS = 48, 30, 40
# The prior variance of a term, relative to the target's. The first is the spike: no effect.
_SLAB_VARIANCES = np.array([0, 0.02, 0.06, 0.2, 0.6, 2])
_MIN_NOISE_VARIANCE = 0.02  # allows for what the basis cannot represent


def sample_term_variances(terms: Sequence[Term], target: Floats) -> Floats:
    """Return posterior draws of the variance that each term contributes, as (draws, terms).

    `target` has mean 0 and variance 1. The result is deterministic.
    """
    rng = np.random.default_rng(0)
    transforms = list(map(_diagonalize_term, terms))
    features = np.hstack([t.features @ matrix for t, matrix in zip(terms, transforms, strict=True)])
    features -= features.mean(axis=0)  # integrates out the intercept
    gram, projections = features.T @ features, features.T @ target
    offsets = np.cumsum([0, *(len(matrix) for matrix in transforms)])
    blocks = [slice(*bounds) for bounds in itertools.pairwise(offsets)]
    slab_count = len(_SLAB_VARIANCES) - 1
    log_priors = np.log([[1 - t.prior] + [t.prior / slab_count] * slab_count for t in terms])

    coefficients = np.zeros((_CHAIN_COUNT, len(gram)))
    noise = np.ones((_CHAIN_COUNT, 1))
    draws = []
    for _ in range(_WARM_UP_SWEEPS + _KEPT_SWEEPS):
        for index in rng.permutation(len(terms)):
            block = blocks[index]
            coefficients[:, block] = 0
            scores = (projections[block] - coefficients @ gram[:, block]) / noise
            precisions = gram.diagonal()[block] / noise
            coefficients[:, block] = _sample_block(rng, scores, precisions, log_priors[index])
        explained = np.sum(coefficients * (2 * projections - coefficients @ gram), axis=1)
        noise = (len(target) - explained + 1) / rng.chisquare(len(target), _CHAIN_COUNT)
        noise = np.maximum(noise, _MIN_NOISE_VARIANCE)[:, None]
        draws.append(coefficients.copy())
    kept = np.vstack(draws[_WARM_UP_SWEEPS:])
    return np.column_stack(
        [
            term.active_fraction * np.sum((kept[:, block] @ matrix.T) ** 2, axis=1)
            for term, block, matrix in zip(terms, blocks, transforms, strict=True)
        ]
    )


def _diagonalize_term(term: Term) -> Floats:
    """Return a change of basis after which prior and likelihood both factorize by coefficient."""
    scales = np.sqrt(term.variances / term.variances.sum())
    features = (term.features - term.features.mean(axis=0)) * scales
    return np.asarray(scales[:, None] * np.linalg.eigh(features.T @ features).eigenvectors)


def _sample_block(
    rng: np.random.Generator, scores: Floats, precisions: Floats, log_prior: Floats
) -> Floats:
    """Draw a term's prior variance with its coefficients integrated out, then the coefficients.

    Their log likelihood is `scores * c - precisions * c**2 / 2`, as (chains, coefficients).
    """
    slabs = _SLAB_VARIANCES[:, None, None]
    shrinkage = 1 + slabs * precisions
    variances = slabs / shrinkage
    log_evidence = np.sum(scores**2 * variances - np.log(shrinkage), axis=2) / 2
    gumbel = rng.gumbel(size=log_evidence.shape)
    chosen = np.argmax(log_evidence + log_prior[:, None] + gumbel, axis=0)
    variance = variances[chosen, np.arange(len(scores))]
    return np.asarray(variance * scores + np.sqrt(variance) * rng.standard_normal(scores.shape))
