"""The Optuna study on which a run's sampler and pruner work. It lives in memory, for speed."""

import copy
from collections import deque
from collections.abc import Callable, Container, Iterable
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hpo.metrics import Direction
from hpo.space.parameters import Params
from hpo.store.records import Trial

_NAME = "mirror"  # fixed, because Hyperband derives its brackets from it
# The system attributes in which `enqueue_trial` and `GridSampler` hold a trial's config.
_CONFIG_ATTRIBUTES = ("fixed_params", "grid_id", "search_space")


class _MemoryStorage(optuna.storages.InMemoryStorage):
    """A hidden trial only takes up its number: it is no evidence about its config."""

    def __init__(self) -> None:
        super().__init__()
        self.placeholders: dict[int, FrozenTrial] = {}

    def hide_trial(self, number: int) -> None:
        self.placeholders[number] = optuna.trial.create_trial(state=TrialState.FAIL)
        self.placeholders[number].number = number

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        trials = super().get_all_trials(study_id, deepcopy, states)
        if states is None:
            for number, placeholder in self.placeholders.items():
                trials[number] = placeholder
        elif self.placeholders and TrialState.FAIL in states:
            return [trial for trial in trials if trial.number not in self.placeholders]
        return trials


class MemoryStudy(optuna.Study):
    """A trial's id equals its number."""

    def __init__(
        self,
        directions: Iterable[Direction],
        sampler: optuna.samplers.BaseSampler,
        pruner: optuna.pruners.BasePruner,
    ) -> None:
        self.storage = _MemoryStorage()
        optuna.create_study(
            storage=self.storage, study_name=_NAME, directions=list(directions), sampler=sampler
        )
        super().__init__(_NAME, self.storage, sampler, pruner)
        self.id = self.storage.get_study_id_from_name(_NAME)
        self.is_stopped = False
        self.is_exhausted = False  # the sampler stopped it
        self.enqueued: deque[tuple[Params, dict[str, Any] | None]] = deque()
        self.on_user_attr: Callable[[str, Any], None] = lambda key, value: None

    def stop(self) -> None:
        """Optuna's own works only inside `optimize`."""
        self.is_stopped = True

    def enqueue_trial(
        self,
        params: dict[str, Any],
        user_attrs: dict[str, Any] | None = None,
        skip_if_exists: bool = False,
    ) -> None:
        """The trial gets its number when it starts."""
        known = [trial.params for trial in self.get_trials(deepcopy=False)]
        known += [queued for queued, _ in self.enqueued]
        if not (skip_if_exists and any(params.items() <= other.items() for other in known)):
            self.enqueued.append((params, user_attrs))

    def set_user_attr(self, key: str, value: Any) -> None:
        self.on_user_attr(key, value)
        super().set_user_attr(key, value)

    def load_trial(self, frozen: FrozenTrial, is_hidden: bool) -> None:
        if is_hidden:
            frozen = copy.copy(frozen)
            frozen.state = TrialState.FAIL
        number = self.storage.create_new_trial(self.id, frozen)
        if is_hidden:
            self.storage.hide_trial(number)

    def start_trial(self, fixed_params: Params | None = None) -> optuna.Trial:
        if fixed_params:
            super().enqueue_trial(copy.copy(fixed_params))
        return self.ask()

    def start_retry(self, number: int) -> optuna.Trial:
        """With the values that trial `number` had, and those that it had yet to ask for."""
        void = self.storage.get_trial(number)
        known = void.system_attrs
        attributes = {key: known[key] for key in _CONFIG_ATTRIBUTES if key in known}
        if fixed_params := attributes.get("fixed_params", {}) | void.params:
            attributes["fixed_params"] = fixed_params
        self.add_trial(optuna.trial.create_trial(state=TrialState.WAITING, system_attrs=attributes))
        return self.ask()

    def end_trial(self, live: optuna.Trial, trial: Trial, is_void: bool) -> None:
        if is_void:
            self.storage.set_trial_state_values(live.number, TrialState.FAIL)
            self.storage.hide_trial(live.number)
            return
        was_stopped = self.is_stopped
        self.tell(
            live, trial.values if trial.state == "COMPLETE" else None, TrialState[trial.state]
        )
        self.is_exhausted |= self.is_stopped and not was_stopped

    def dump_state(self) -> dict[str, Any]:
        """What a resumed study needs besides its trials, such as the position in a QMC sequence."""
        return {
            "system_attrs": dict(self.storage.get_study_system_attrs(self.id)),
            "enqueued": list(self.enqueued),
            "exhausted_sampler": type(self.sampler).__name__ if self.is_exhausted else None,
        }

    def restore_state(self, state: dict[str, Any], is_same_sampler: bool) -> None:
        for key, value in state["system_attrs"].items():
            self.storage.set_study_system_attr(self.id, key, value)
        self.enqueued.extend(map(tuple, state["enqueued"]))
        is_exhausted = is_same_sampler and state["exhausted_sampler"] == type(self.sampler).__name__
        self.is_stopped = self.is_exhausted = is_exhausted
