"""The oracle of `AutoSearch`. It imports Optuna on first use, which a worker never reaches."""

import functools
import math
from typing import TYPE_CHECKING, Any

import keras_tuner

if TYPE_CHECKING:
    from hpo.keras_tuner.sampling import SamplingStudy


class AutoSearchOracle(keras_tuner.Oracle):  # type: ignore[misc]
    """Takes the arguments of `Oracle`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pruned_ids: list[str] = []  # KerasTuner has no such status: they are COMPLETED
        self._curves: dict[str, list[float]] = {}  # the best score so far, after each epoch

    @functools.cached_property
    def _study(self) -> SamplingStudy:
        from hpo.keras_tuner.sampling import SamplingStudy

        study = SamplingStudy(self.objective.direction, self.seed)
        for trial in self.trials.values():
            if trial.status in ("COMPLETED", "FAILED"):
                self._tell_result(study, trial)
        return study

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        values = self._study.suggest_values(trial_id, self.hyperparameters.space)
        if self._duplicate(values):  # the space is nearly used up, or different samples round alike
            self._study.discard_trial(trial_id)
            values = self._random_values()
        return {"status": "STOPPED" if values is None else "RUNNING", "values": values}

    def report_epoch(self, trial_id: str, step: int, score: float) -> bool:
        """Returns whether to prune the trial. `step` counts its epochs from 1."""
        curve = self._curves[trial_id] = self._curves.get(trial_id, [])[: step - 1]
        if step == 1 and trial_id in self.pruned_ids:  # by an attempt that did not end
            self.pruned_ids.remove(trial_id)
        is_best = not curve or math.isnan(curve[-1]) or self.objective.better_than(score, curve[-1])
        curve.append(score if is_best else curve[-1])
        if should_prune := self._study.report_score(trial_id, step, curve[-1]):
            self.pruned_ids.append(trial_id)
        return should_prune

    @keras_tuner.synchronized  # type: ignore[untyped-decorator]
    def end_trial(self, trial: Any) -> None:
        study = self._study  # first, since it loads the trials that have ended
        super().end_trial(trial)
        # So that `get_best_models` and the study agree on the winner.
        if trial.trial_id in self.pruned_ids and trial is self.get_best_trials()[0]:
            self.pruned_ids.remove(trial.trial_id)
        if trial.status == "INVALID":
            study.discard_trial(trial.trial_id)
        else:
            self._tell_result(study, trial)

    def _tell_result(self, study: SamplingStudy, trial: Any) -> None:
        curve, is_pruned = self._curves.get(trial.trial_id, []), trial.trial_id in self.pruned_ids
        study.end_trial(trial, self.hyperparameters.space, curve, is_pruned)

    def get_state(self) -> dict[str, Any]:
        return dict(super().get_state(), pruned_ids=self.pruned_ids, curves=self._curves)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.pruned_ids, self._curves = state.get("pruned_ids", []), state.get("curves", {})
        self.__dict__.pop("_study", None)
