"""What the models learn from: a bounded selection of the trials, and their regression targets."""

import numpy as np
from optuna.trial import TrialState

from hpo.search.surrogate.curves import estimate_final_losses
from hpo.search.surrogate.gaussian_process import compute_squared_distances
from hpo.search.surrogate.history import History

MAX_TRIALS = 128
LEADER_COUNT = MAX_TRIALS // 3
FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def select_trials(history: History, finished: np.ndarray) -> np.ndarray:
    """Return at most `MAX_TRIALS` of the `finished` numbers: the best, the latest and a spread."""
    if len(finished) <= MAX_TRIALS:
        return finished
    losses = history.losses[: finished[-1] + 1]
    if losses.shape[1] == 1:
        leaders = history.find_leaders(LEADER_COUNT, losses[:, 0])
    else:
        leaders = _find_pareto_leaders(history, losses, LEADER_COUNT)
    return select_numbers(finished, leaders)


def select_numbers(finished: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Return `leaders`, the latest of `finished` and a spread of the rest: `MAX_TRIALS` in all."""
    chosen = np.union1d(leaders, finished[-LEADER_COUNT:])
    others = finished[~np.isin(finished, chosen, kind="table")]
    spread = np.linspace(0, len(others) - 1, MAX_TRIALS - len(chosen)).astype(int)
    return np.union1d(chosen, others[spread])


def select_fit_prefix(finished: np.ndarray) -> np.ndarray:
    """Return the trials to which hyperparameters are fitted.

    The prefix grows in steps of about a tenth, so most trials reuse the last fit, and a resumed
    study computes the same one.
    """
    interval = min(32, 2 ** max(0, len(finished).bit_length() - 4))
    return finished[: len(finished) // interval * interval]


def _find_pareto_leaders(history: History, losses: np.ndarray, limit: int) -> np.ndarray:
    """Return the best trial under each of `limit` Chebyshev scalarizations of `losses`."""
    is_usable = np.isfinite(losses).all(axis=1) & ~(history.violations[: len(losses)] > 0)
    numbers = np.flatnonzero(is_usable)
    if len(numbers) <= limit:
        return history.find_leaders(limit, losses[:, 0])
    gaps = (losses[numbers] - losses[numbers].min(axis=0)).T
    gaps = np.ascontiguousarray(gaps / (gaps.mean(axis=1, keepdims=True) + 1e-300))
    weights = np.random.default_rng(0).dirichlet(np.ones(len(gaps)), limit)
    return numbers[[(gaps * weight[:, None]).max(axis=0).argmin() for weight in weights]]


def compute_targets(
    history: History, numbers: np.ndarray, features: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each model's targets: one row for each trial, NaN where the trial is unusable."""
    targets = {"objective": _compute_objective_targets(history, numbers, features)}
    violations = history.violations[numbers]
    if (violations > 0).any():
        targets["constraint"] = compress_violations(violations)[:, None]
    return targets


def _compute_objective_targets(
    history: History, numbers: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Return standardized losses, one column for each objective, and NaN for unusable trials."""
    losses = history.losses[numbers]
    if losses.shape[1] == 1 and np.isnan(losses).any():
        curves = [history.get_curve(number) for number in numbers.tolist()]
        losses = estimate_final_losses(curves, losses[:, 0])[:, None]
    has_failed = ~(losses[:, 0] < np.inf) | history.has_state(TrialState.FAIL)[numbers]
    losses = rank_failures(losses, has_failed, features)
    is_usable = ~np.isnan(losses[:, 0])
    if is_usable.any():
        losses[is_usable] = np.column_stack([compress_losses(row) for row in losses[is_usable].T])
    return np.asarray(losses)


def rank_failures(losses: np.ndarray, has_failed: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Rank a failed trial last, unless its two nearest neighbours succeeded.

    Then its failure is taken to be independent of its config.
    """
    rows = np.flatnonzero(has_failed)
    neighbours = compute_squared_distances(features[rows], features).argsort(kind="stable")[:, :3]
    losses[rows[has_failed[neighbours].sum(axis=1) > 1]] = np.inf
    return losses


def compress_losses(losses: np.ndarray, linear_share: float = 0.5) -> np.ndarray:
    """Standardize `losses` on a scale that is linear near the best and logarithmic far from it.

    Unlike ranks, this keeps a smooth objective smooth at its optimum. About `linear_share` of the
    losses lie on the linear part.
    """
    finite = np.clip(losses[np.isfinite(losses)], -1e300, 1e300)  # so that no sum overflows
    if not len(finite) or finite.min() == finite.max():
        return np.where(np.isinf(losses), 2 * np.sign(losses), 0.0)
    gaps = finite - finite.min()
    scale = np.quantile(gaps[gaps > 0], linear_share, method="lower")
    offsets = np.clip(losses, finite.min(), finite.max()) - finite.min()
    warped = np.log(offsets + scale) - np.log(scale)
    warped = np.minimum(warped, 4) + np.log1p(np.maximum(warped - 4, 0))  # for sentinels like 1e30
    standardized: np.ndarray = (warped - warped.mean()) / warped.std()
    return standardized


def compress_violations(violations: np.ndarray) -> np.ndarray:
    """Scale constraint values so that outliers shrink and 0 stays 0."""
    sizes = np.abs(violations[np.isfinite(violations) & (violations != 0)])
    scaled = np.arcsinh(violations / (np.median(sizes) if len(sizes) else 1))
    # A constraint that is 0 wherever it holds would otherwise look feasible half of the time.
    return np.where(violations == 0, -1.0, np.clip(scaled, -5, 5))
