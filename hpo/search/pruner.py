"""An Optuna pruner that compares a trial's learning curve with those of its peers."""

import math
import threading
from collections.abc import Iterable
from datetime import datetime

import numpy as np
from optuna.pruners import BasePruner
from optuna.study import Study
from optuna.trial import FrozenTrial

from hpo.search.surrogate.curves import Curve
from hpo.search.surrogate.history import History

MAX_PEERS = 100
# Rungs outside this share of a full trial say too little, or save too little.
MIN_PROGRESS, MAX_PROGRESS = 1 / 64, 0.7
SURVIVOR_SHARE = 1 / 3
# A trial may trail the leader by this share of what the leader still gained after the same step.
TOLERANCE = 0.2

# One lock for all instances keeps them picklable.
_LOCK = threading.Lock()


class Pruner(BasePruner):
    """Asynchronous successive halving with curve extrapolation.

    A trial is judged at report 1, 2, 4, 8, ... Nothing is pruned until a trial is complete.

    Args:
        max_steps: The last step of a full trial. By default, the highest in a complete trial.
    """

    def __init__(self, max_steps: int | None = None) -> None:
        if not (max_steps is None or (isinstance(max_steps, int | np.integer) and max_steps > 0)):
            raise ValueError(f"max_steps must be a positive integer or None, not {max_steps!r}.")
        self._max_steps = max_steps
        self._history = History()
        self._passed_rungs: dict[tuple[int, datetime | None], int] = {}

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        reports = trial.intermediate_values
        if not reports:
            return False
        rung = 1 << (len(reports).bit_length() - 1)
        key = (trial.number, trial.datetime_start)
        is_finite = math.isfinite(next(reversed(reports.values())))
        if len(reports) > rung and is_finite and self._passed_rungs.get(key) == rung:
            return False
        with _LOCK:
            changed, _ = self._history.update(study)
            for other in changed:
                if other.state.is_finished():
                    self._passed_rungs.pop((other.number, other.datetime_start), None)
            if self._should_stop(Curve(reports, self._history.signs[0]), rung, trial.number):
                return True
            self._passed_rungs[key] = rung
            return False

    def _should_stop(self, curve: Curve, rung: int, number: int) -> bool:
        """Judge `curve`, which belongs to trial `number`, at its report number `rung`."""
        leader = self._find_leader()
        if leader is None:
            return False
        history = self._history
        horizon = self._max_steps or history.last_steps.max() + int(curve.steps[0] == 0)
        numbers = np.flatnonzero(~(history.violations > 0))[-MAX_PEERS:].tolist()
        peers = (history.get_curve(other) for other in numbers if other != number)
        return should_stop(curve, rung, horizon, leader, peers)

    def _find_leader(self) -> Curve | None:
        """Return the curve of the best complete, feasible trial that has reports."""
        history = self._history
        is_eligible = (history.last_steps >= 0) & ~(history.violations > 0)
        losses = np.where(is_eligible, history.losses[:, 0], np.inf)
        if losses.min(initial=np.inf) == np.inf:
            return None
        return history.get_curve(int(losses.argmin()))


def should_stop(
    curve: Curve, report_count: int, horizon: int, leader: Curve, peers: Iterable[Curve]
) -> bool:
    """Judge `curve` after `report_count` reports, in a trial that would run `horizon` steps."""
    if _has_diverged(curve, leader):
        return True
    step = curve.steps[report_count - 1]
    progress = (step + int(curve.steps[0] == 0)) / horizon
    if not MIN_PROGRESS <= progress <= MAX_PROGRESS:
        return False
    loss = curve.get_loss(step)
    if step >= leader.steps[0]:
        leader_loss = leader.get_loss(min(step, leader.last_step))
        final_loss = leader.get_loss(leader.last_step)
        if loss <= leader_loss + TOLERANCE * max(0, leader_loss - final_loss):
            return False
        # The gain of the last doubling of the steps, repeated for each doubling that remains.
        previous_loss = curve.get_loss(curve.steps[max(report_count // 2 - 1, 0)])
        gain = max(0, previous_loss - loss) * -math.log2(progress)
        if report_count >= 4 and loss - gain > final_loss:
            return True
    losses = [peer.get_loss(step) for peer in peers if peer.covers(step)]
    rank = 1 + sum(other < loss for other in losses)
    return rank >= max(SURVIVOR_SHARE * (len(losses) + 1), 2)


def _has_diverged(curve: Curve, leader: Curve) -> bool:
    """Return whether the last three reports are NaN or infinitely bad, and the leader's are not."""
    return curve.losses[-3:] == [math.inf] * 3 and all(
        leader.covers(step) and leader.get_loss(step) < math.inf for step in curve.steps[-3:]
    )
