"""The score of a candidate config: feasible expected improvement per unit of cost."""

from collections.abc import Mapping

import numpy as np
from optuna.trial import TrialState

from hpo.search.surrogate.conditions import apply_conditions, infer_conditions
from hpo.search.surrogate.cost import CostModel
from hpo.search.surrogate.evidence import compute_targets
from hpo.search.surrogate.gaussian_process import GaussianProcess
from hpo.search.surrogate.history import History
from hpo.search.surrogate.improvement import (
    HypervolumeImprovement,
    compute_log_improvement,
    compute_log_probability,
)
from hpo.search.surrogate.space import SearchSpace

# Below 1, because the cost of a pruned trial is only a part of the predicted cost.
COST_EXPONENT = 0.5


class Acquisition:
    """Models of the trials `numbers`. `configs` has their rows, then those of pending trials.

    Only an improvement beyond `margin` counts, in standard deviations of the targets.
    """

    def __init__(
        self,
        history: History,
        space: SearchSpace,
        numbers: np.ndarray,
        configs: np.ndarray,
        hyperparameters: Mapping[str, np.ndarray],
        margin: float,
        rng: np.random.Generator,
    ) -> None:
        self._space = space
        all_features = space.get_features(configs)
        self._tried = {row.tobytes() for row in _round_features(all_features)}
        features, pending = np.split(all_features, [len(numbers)])
        states = history.states[numbers]
        # A failed trial may have stopped before it asked for all of its parameters.
        rows = np.flatnonzero(states != TrialState.FAIL.value)
        orders = [history.trials[number].params for number in numbers[rows]]
        self._conditions = infer_conditions(space, orders, configs[rows])
        self._cost = CostModel(history, numbers, features)

        all_targets = compute_targets(history, numbers, features)
        targets = all_targets["objective"]
        is_usable = ~np.isnan(targets[:, 0])
        self._objective = GaussianProcess(
            features[is_usable],
            targets[is_usable],
            space.feature_columns,
            hyperparameters["objective"],
            np.vstack([pending, features[~is_usable]]),
        )
        violations = history.violations[numbers]
        has_constraint = ~np.isnan(violations)
        is_feasible = ~(violations > 0)
        self._constraint = None
        if "constraint" in all_targets:
            self._constraint = GaussianProcess(
                features[has_constraint],
                all_targets["constraint"][has_constraint],
                space.feature_columns,
                hyperparameters["constraint"],
                pending if not (violations <= 0).any() else None,
            )
            is_feasible &= has_constraint
        losses = self._objective.fitted[is_feasible[is_usable]]
        feasible_configs = configs[: len(numbers)][is_feasible & is_usable]
        self._hypervolume = None
        self._best = None
        if not len(losses):
            self.leaders = configs[np.argsort(violations, kind="stable")]
        elif losses.shape[1] == 1:
            self.leaders = feasible_configs[np.argsort(losses[:, 0], kind="stable")]
            self._best = min(losses.min(), self._predict_pending(pending).min(initial=np.inf))
            self._best -= margin
        else:
            self.leaders = feasible_configs[HypervolumeImprovement(losses, rng).leaders]
            self._hypervolume = HypervolumeImprovement(
                np.vstack([losses, self._predict_pending(pending)]), rng
            )

    def _predict_pending(self, pending: np.ndarray) -> np.ndarray:
        """Return the predicted losses of the `pending` features that are probably feasible."""
        if self._constraint is not None:
            pending = pending[self._constraint.predict(pending)[0][:, 0] <= 0]
        return self._objective.predict(pending)[0]

    def score(self, configs: np.ndarray) -> np.ndarray:
        features = self._space.get_features(apply_conditions(self._conditions, configs))
        scores: np.ndarray = -COST_EXPONENT * self._cost.predict_log_cost(features)
        mean, deviation = self._objective.predict(features)
        if self._hypervolume is not None:
            scores += self._hypervolume.compute_log_improvement(mean, deviation)
        elif self._best is not None:
            scores += compute_log_improvement(mean[:, 0], deviation[:, 0], self._best)
        if self._constraint is not None:
            scores += compute_log_probability(*self._constraint.predict(features))[:, 0]
        scores[[row.tobytes() in self._tried for row in _round_features(features)]] -= 1e6
        return scores


def _round_features(features: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(features * 1e9), np.int64)
