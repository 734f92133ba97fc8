"""What the surrogate of a declared space learns from: a selection of trials, and their losses."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hpo.metrics import Direction, orient_score
from hpo.outcome import NORMAL_ENDINGS
from hpo.search.declared.pruning import get_curve, get_peer_key
from hpo.search.history import History
from hpo.search.interface import SpaceProblem
from hpo.search.surrogate.curves import estimate_final_losses
from hpo.search.surrogate.evidence import (
    LEADER_COUNT,
    MAX_TRIALS,
    compress_losses,
    rank_failures,
    select_numbers,
)
from hpo.store.records import Trial

_LINEAR_SHARE = 0.25  # lower than for trials of one length, since only the long ones can win


def select_trials(history: History, ended: list[Trial]) -> list[Trial]:
    """At most `MAX_TRIALS` of `ended`, which are the first of the history's ended trials."""
    if len(ended) <= MAX_TRIALS:
        return ended
    indexes = {trial: index for index, trial in enumerate(ended)}
    leaders = [indexes[trial] for trial in history.leaders if trial in indexes][:LEADER_COUNT]
    chosen = select_numbers(np.arange(len(ended)), np.array(leaders, int))
    return [ended[index] for index in chosen]


def compute_targets(
    problem: SpaceProblem, direction: Direction, trials: Sequence[Trial], features: np.ndarray
) -> np.ndarray:
    """Standardized final losses, estimated for pruned trials, and NaN for unusable ones."""
    losses = np.full(len(trials), np.nan)
    peer_rows = defaultdict(list)
    for row, trial in enumerate(trials):
        if trial.ending == "finished":
            losses[row] = orient_score(direction, trial.values[0])
        if trial.ending in NORMAL_ENDINGS:
            peer_rows[get_peer_key(problem, trial)].append(row)
    for rows in peer_rows.values():
        curves = [get_curve(direction, trials[row]) for row in rows]
        losses[rows] = estimate_final_losses(curves, losses[rows])
    losses = rank_failures(losses, np.isnan(losses), features)
    is_usable = ~np.isnan(losses)
    losses[is_usable] = compress_losses(losses[is_usable], _LINEAR_SHARE)
    return losses
