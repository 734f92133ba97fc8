"""KerasTuner's oracles, changed only where several trials at once would change their meaning."""

import copy
from typing import Any

import keras_tuner
import numpy as np

from hpo.keras_tuner.auto_oracle import AutoSearchOracle

__all__ = [
    "AutoSearchOracle",
    "BayesianOptimizationOracle",
    "GridSearchOracle",
    "HyperbandOracle",
    "RandomSearchOracle",
]

_COMPLETED_TRIALS_PER_GUESS = 3

RandomSearchOracle = keras_tuner.oracles.RandomSearchOracle


class GridSearchOracle(keras_tuner.oracles.GridSearchOracle):  # type: ignore[misc]
    """The original waits for each trial to end, and keeps its position only in memory."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if not self.trials:
            return dict(super().populate_space(trial_id))
        space = self.get_space()
        # An earlier trial's successor is missing only if the space grew while that trial ran.
        for trial in reversed(self.trials.values()):
            space.values = trial.hyperparameters.values
            if all(hp.name in space.values for hp in space.space if space.is_active(hp)):
                values = self._get_next_combination(space.values)
                if values is not None and not self._duplicate(values):
                    return {"status": "RUNNING", "values": values}
        return {"status": "IDLE" if self.ongoing_trials else "STOPPED", "values": None}


class HyperbandOracle(keras_tuner.oracles.HyperbandOracle):  # type: ignore[misc]
    """The original labels a trial with the newest bracket, which need not be the trial's own."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        response = dict(super().populate_space(trial_id))
        for bracket in self._brackets:
            if any(entry["id"] == trial_id for entries in bracket["rounds"] for entry in entries):
                response["values"]["tuner/bracket"] = bracket["bracket_num"]
        return response


class BayesianOptimizationOracle(keras_tuner.oracles.BayesianOptimizationOracle):  # type: ignore[misc]
    """The original samples at random until enough trials have ended, however many have started."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        running_count, completed_count = len(self.ongoing_trials), len(self._get_completed())
        initial_count = self.num_initial_points or max(3 * len(self.hyperparameters.space), 3)
        if completed_count < initial_count:
            limit = initial_count - completed_count
        else:
            limit = max(2, completed_count // _COMPLETED_TRIALS_PER_GUESS)
        if running_count >= limit:
            return {"status": "IDLE", "values": None}
        return dict(super().populate_space(trial_id))

    def _get_completed(self) -> dict[str, Any]:
        return {key: trial for key, trial in self.trials.items() if trial.status == "COMPLETED"}

    def _vectorize_trials(self) -> Any:
        """A running trial's score is guessed by the last model, which may be absent or outdated."""
        if self.ongoing_trials:
            completed = copy.copy(self)
            completed.trials, completed.ongoing_trials = self._get_completed(), {}
            arrays = completed._vectorize_trials()
            self.gpr.fit(*(np.nan_to_num(array, posinf=0, neginf=0) for array in arrays))
        return super()._vectorize_trials()


_REPLACEMENTS = {
    cls.__base__: cls for cls in (GridSearchOracle, HyperbandOracle, BayesianOptimizationOracle)
}


def adapt_oracle(oracle: Any) -> Any:
    """KerasTuner's tuner classes construct their own oracles."""
    if replacement := _REPLACEMENTS.get(type(oracle)):
        oracle.__class__ = replacement
    return oracle


def is_built_in(oracle: Any) -> bool:
    return type(oracle) in (RandomSearchOracle, AutoSearchOracle, *_REPLACEMENTS.values())
