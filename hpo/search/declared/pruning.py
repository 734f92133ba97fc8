"""`Pruner`'s rule for a declared space, whose trials differ in length."""

import functools
from collections.abc import Hashable

from hpo.metrics import Direction, orient_score
from hpo.search.declared.rungs import RungSchedule
from hpo.search.history import History
from hpo.search.interface import SpaceProblem
from hpo.search.pruner import MAX_PEERS, should_stop
from hpo.search.surrogate.curves import Curve
from hpo.store.records import Trial

_EXEMPT_ORIGINS = ("start", "user", "inherited", "longer")


def get_curve(direction: Direction, trial: Trial) -> Curve:
    return _create_curve(direction, trial, len(trial.curve))


@functools.lru_cache(maxsize=512)  # a curve keeps its smoothed values
def _create_curve(direction: Direction, trial: Trial, report_count: int) -> Curve:
    """`report_count` is a part of the cache's key, since a running trial's curve grows."""
    return Curve(trial.curve, orient_score(direction, 1))


def get_peer_key(problem: SpaceProblem, trial: Trial) -> Hashable:
    """Trials with equal keys have comparable partial curves."""
    rung = RungSchedule(problem.base_length).find_rung(trial.length)
    return rung, trial.params.get(problem.curve_shape)


def should_prune(trial: Trial, history: History, problem: SpaceProblem, pareto: bool) -> bool:
    if trial.origin in _EXEMPT_ORIGINS:
        return False
    direction, key = history.directions[0], get_peer_key(problem, trial)

    def is_peer(other: Trial) -> bool:
        is_larger = pareto and (other.parameters or 0) > (trial.parameters or 0)
        return other is not trial and not is_larger and get_peer_key(problem, other) == key

    leader = next(filter(is_peer, history.leaders_by_rung[trial.rung][:MAX_PEERS]), None)
    if leader is None:
        return False
    leader_curve = get_curve(direction, leader)
    peers = (get_curve(direction, other) for other in history.trials[-MAX_PEERS:] if is_peer(other))
    return should_stop(
        get_curve(direction, trial), len(trial.curve), leader_curve.last_step, leader_curve, peers
    )
