"""The predicted cost of running a config to its end."""

import numpy as np
from optuna.trial import TrialState

from hpo.search.surrogate.history import History


class CostModel:
    """The sum of two ridge regressions: the log cost per step, and the log number of steps.

    Every trial with a `cost` attribute shows the first, but only a complete trial shows the second.
    """

    def __init__(self, history: History, numbers: np.ndarray, features: np.ndarray) -> None:
        rows = numbers.tolist()
        step_counts = np.array([len(history.trials[row].intermediate_values) or 1 for row in rows])
        rates = np.array([history.get_cost(row) for row in rows]) / step_counts
        is_complete = history.states[numbers] == TrialState.COMPLETE.value
        self._rate = LogRegression(features, rates)
        self._step_count = LogRegression(features, np.where(is_complete, step_counts, np.nan))

    def predict_log_cost(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self._rate.predict_log(features) + self._step_count.predict_log(features))


class LogRegression:
    """A ridge regression of the logarithm of `values` on the features and their squares.

    Rows whose value is NaN are ignored. Without any other, the prediction is `default`. A row with
    a higher penalty has less weight.
    """

    def __init__(
        self,
        features: np.ndarray,
        values: np.ndarray,
        penalties: np.ndarray | float = 0.05,
        default: float = 1.0,
    ) -> None:
        is_known = ~np.isnan(values)
        basis, targets = _expand_features(features[is_known]), np.log(values[is_known])
        self._weights, self._intercept = np.zeros(basis.shape[1]), np.log(default)
        if len(targets):
            weights = 1 / np.broadcast_to(penalties, values.shape)[is_known]
            centred = basis - np.average(basis, axis=0, weights=weights)
            weighted = centred.T * weights
            gram = weighted @ centred + np.eye(basis.shape[1])
            self._weights = np.linalg.solve(gram, weighted @ targets)
            self._intercept = np.average(targets - basis @ self._weights, weights=weights)

    def predict_log(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(_expand_features(features) @ self._weights + self._intercept)


def _expand_features(features: np.ndarray) -> np.ndarray:
    return np.hstack([features, features**2])
