"""The regression's target: a rank for each trial, whether it was complete or pruned."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpo.metrics import Direction, orient_score
from hpo.store.records import Trial

type Floats = NDArray[np.float64]


def compute_midranks(values: Floats) -> Floats:
    """Return ranks from 0.5 to `len(values) - 0.5`. Equal values get their mean rank."""
    _, indexes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[indexes], dtype=np.float64)


def estimate_final_ranks(
    trials: Sequence[Trial], objective_index: int, direction: Direction, lengths: Floats
) -> Floats:
    """Rank complete trials by their value, best first, and impute the ranks of pruned ones.

    A pruned trial's last value is not comparable with a final one. It is compared, at its last
    step, with the trials that ran further: if it was k-th best among them, it gets the k-th best of
    their ranks. Only trials with an equal entry in `lengths` are compared, if there are any.
    """
    ranks = np.full(len(trials), np.nan)
    is_complete = np.array([trial.state == "COMPLETE" for trial in trials])
    values = [trial.values[objective_index] for trial in trials if trial.state == "COMPLETE"]
    ranks[is_complete] = compute_midranks(np.array([orient_score(direction, v) for v in values]))

    last_steps = np.array([_get_pruning_step(trial) for trial in trials])
    steps = np.unique(last_steps[np.isfinite(last_steps)])
    losses = np.array([_interpolate_curve(trial, steps) for trial in trials])
    losses *= orient_score(direction, 1.0)
    for step, step_losses in zip(steps[::-1], losses.T[::-1], strict=True):
        is_ranked = np.isfinite(ranks) & np.isfinite(step_losses)
        for length in np.unique(lengths[last_steps == step]):
            is_target = (last_steps == step) & (lengths == length)
            is_reference = is_ranked & (lengths == length)
            is_reference = is_reference if is_reference.any() else is_ranked
            target_losses = step_losses[is_target]
            ranks[is_target] = (
                _match_quantiles(target_losses, step_losses[is_reference], ranks[is_reference])
                if is_reference.any()
                else np.nan_to_num(ranks).max() + compute_midranks(target_losses)
            )
    return compute_midranks(np.nan_to_num(ranks, nan=math.inf))


def _get_pruning_step(trial: Trial) -> float:
    """Return NaN for a complete trial, and for one that diverged or reported nothing."""
    if trial.state != "PRUNED" or trial.ending == "diverged" or not trial.curve:
        return math.nan
    step = max(trial.curve)
    return step if math.isfinite(trial.curve[step]) else math.nan


def _interpolate_curve(trial: Trial, steps: Floats) -> Floats:
    curve = {step: value for step, value in trial.curve.items() if math.isfinite(value)}
    if not curve:
        return np.full(len(steps), np.nan)
    return np.interp(steps, list(curve), list(curve.values()), left=np.nan, right=np.nan)


def _match_quantiles(losses: Floats, reference_losses: Floats, reference_ranks: Floats) -> Floats:
    """Map `losses` to ranks. Those above all `reference_losses` follow the worst rank, in order."""
    ranks = np.interp(losses, np.sort(reference_losses), np.sort(reference_ranks))
    is_worse = losses > reference_losses.max()
    ranks[is_worse] += compute_midranks(losses[is_worse])
    return ranks
