"""`hpo.Sampler` and `hpo.Pruner` on a KerasTuner space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras_tuner
import optuna
from keras_tuner.engine import hyperparameters
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from hpo.search.memory_study import MemoryStudy
from hpo.search.pruner import Pruner
from hpo.search.sampler import Sampler
from hpo.store.database import silence_optuna


@dataclass(frozen=True)
class _Dimension:
    """A hyperparameter as the index of one of its values, or as a quantile of its range."""

    hp: Any
    name: str
    value_count: int | None  # None for a range without a step

    @property
    def distribution(self) -> BaseDistribution:
        if self.value_count is None:
            return FloatDistribution(0, 1)
        if isinstance(self.hp, hyperparameters.Choice) and not self.hp.ordered:
            return CategoricalDistribution(range(self.value_count))
        return IntDistribution(0, self.value_count - 1)

    def suggest_value(self, live: optuna.Trial) -> Any:
        if self.value_count is None:
            # An `Int` maps the quantile 1 beyond its maximum.
            return self.hp.prob_to_value(min(live.suggest_float(self.name, 0, 1), 1 - 1e-12))
        if isinstance(distribution := self.distribution, CategoricalDistribution):
            index: Any = live.suggest_categorical(self.name, distribution.choices)
        else:
            index = live.suggest_int(self.name, 0, self.value_count - 1)
        return self.hp.prob_to_value((index + 0.5) / self.value_count)

    def encode_value(self, value: Any) -> float:
        quantile = min(max(self.hp.value_to_prob(value), 0.0), 1.0)  # a default may lie outside
        if self.value_count is None:
            return float(quantile)
        return min(int(quantile * self.value_count), self.value_count - 1)


def _list_dimensions(space: Sequence[Any]) -> list[_Dimension]:
    """Named by position too: one name may recur under other conditions, with other values."""
    return [
        _Dimension(hp, f"{index}:{hp.name}", _count_values(hp)) for index, hp in enumerate(space)
    ]


def _count_values(hp: Any) -> int | None:
    if not isinstance(hp, hyperparameters.Int | hyperparameters.Float):
        return len(hp.values)
    return None if hp.step is None else int(hp._get_n_values())


class SamplingStudy:
    def __init__(self, direction: str, seed: int) -> None:
        with silence_optuna():
            directions: Any = ["maximize" if direction == "max" else "minimize"]
            self._study = MemoryStudy(directions, Sampler(abs(seed)), Pruner())
        self._live_trials: dict[str, optuna.Trial] = {}

    def _get_live_trial(self, trial_id: str) -> optuna.Trial:
        if trial_id not in self._live_trials:
            self._live_trials[trial_id] = self._study.ask()
        return self._live_trials[trial_id]

    def suggest_values(self, trial_id: str, space: Sequence[Any]) -> dict[str, Any]:
        live, chosen = self._get_live_trial(trial_id), keras_tuner.HyperParameters()
        for dimension in _list_dimensions(space):
            chosen.merge([dimension.hp])
            if chosen.is_active(dimension.hp):
                chosen.values[dimension.hp.name] = dimension.suggest_value(live)
        return dict(chosen.values)

    def report_score(self, trial_id: str, step: int, score: float) -> bool:
        """Returns whether to prune the trial."""
        if step == 1 and self._has_reports(trial_id):  # of an attempt that did not end
            self.discard_trial(trial_id)
        live = self._get_live_trial(trial_id)
        live.report(score, step)
        return live.should_prune()

    def _has_reports(self, trial_id: str) -> bool:
        number = self._get_live_trial(trial_id).number
        return bool(self._study.storage.get_trial(number).intermediate_values)

    def discard_trial(self, trial_id: str) -> None:
        if live := self._live_trials.pop(trial_id, None):
            self._study.storage.set_trial_state_values(live.number, TrialState.FAIL)
            self._study.storage.hide_trial(live.number)

    def end_trial(
        self, trial: Any, space: Sequence[Any], curve: Sequence[float], is_pruned: bool
    ) -> None:
        """Adds what the live trial lacks: it may be reloaded, or have found new hyperparameters."""
        live, storage = self._get_live_trial(trial.trial_id), self._study.storage
        del self._live_trials[trial.trial_id]
        chosen, known_names = trial.hyperparameters, live.params.keys()
        for dimension in _list_dimensions(space):
            hp, name = dimension.hp, dimension.name
            if name not in known_names and hp.name in chosen.values and chosen.is_active(hp):
                value = dimension.encode_value(chosen.values[hp.name])
                storage.set_trial_param(live.number, name, value, dimension.distribution)
        for step, score in enumerate(curve, 1):
            storage.set_trial_intermediate_value(live.number, step, score)
        if trial.status != "COMPLETED":
            self._study.tell(live, state=TrialState.FAIL)
        elif is_pruned:
            self._study.tell(live, state=TrialState.PRUNED)
        else:
            self._study.tell(live, float(trial.score))
