"""A model-based, cost-aware Optuna sampler that learns from partial learning curves."""

import secrets
import threading
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from hpo.search.surrogate.history import History
from hpo.search.surrogate.proposal import Proposal, Proposer
from hpo.search.surrogate.visited import VisitedNode

# One lock for all instances keeps them picklable.
_LOCK = threading.Lock()


class Sampler(BaseSampler):
    """Bayesian optimization of expected improvement per unit of cost.

    It learns from complete, pruned, failed and running trials. The cost of a trial is its `cost`
    user attribute, or else its number of reported steps.

    Args:
        seed: With a seed, a sample depends only on the seed and on the study's trials.
    """

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise ValueError(f"seed must be a non-negative integer or None, not {seed!r}.")
        self._seed = secrets.randbits(64) if seed is None else int(seed)
        self._history = History()
        self._reset_caches()

    def _reset_caches(self) -> None:
        self._proposer = Proposer(self._history)
        self._visited = VisitedNode()
        self._proposals: dict[int, Proposal] = {}

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        # `sample_independent` samples jointly too, and can react to a branch or a changed range.
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with _LOCK:
            proposal = self._proposals.get(trial.number)
            if proposal is None or not proposal.applies_to(trial, param_name, param_distribution):
                self._update_caches(study)
                rng = np.random.default_rng([self._seed, trial.number, len(trial.params)])
                proposal = self._proposer.propose(trial, param_name, param_distribution, rng)
                self._proposals[trial.number] = proposal
            value = proposal.values[param_name]
            if node := self._visited.insert_trial(trial):
                value = node.visit_nearest(param_name, param_distribution, value)
            return param_distribution.to_external_repr(value)

    def _update_caches(self, study: Study) -> None:
        changed, is_new_study = self._history.update(study)
        if is_new_study:
            self._reset_caches()
        for trial in changed:
            self._visited.insert_trial(trial)
            if trial.state.is_finished():
                self._proposals.pop(trial.number, None)
