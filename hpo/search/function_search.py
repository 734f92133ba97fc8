"""The search of an objective that defines its space as it runs."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from hpo.formatting import to_json_value
from hpo.search.history import History
from hpo.search.interface import INHERITED_START_COUNT, Proposal, SearchOptions
from hpo.search.memory_study import MemoryStudy
from hpo.search.pruner import Pruner
from hpo.search.sampler import Sampler
from hpo.search.stock import create_pruner, create_sampler, derive_seed
from hpo.space.domains import Range, is_number
from hpo.store.records import Trial
from hpo.store.translation import list_literal_names
from hpo.workers.protocol import Call

# These keep no state besides their random numbers, and so get a seed for each trial.
_RESEEDED_SAMPLERS = ("tpe", "random")


class FunctionSearch:
    """A `Search`. The workers' calls go to real Optuna trials, so any sampler or pruner works."""

    min_rejected_seconds = math.inf
    min_rejected_size: int | None = None

    def __init__(
        self,
        options: SearchOptions,
        history: History,
        stored: Sequence[FrozenTrial],
        state: dict[str, Any] | None,
        save_state: Callable[[dict[str, Any]], None],
    ) -> None:
        """`state` is what the last run passed to `save_state`."""
        self._options = options
        self._history = history
        sampler, pruner = options.sampler, options.pruner
        if isinstance(pruner, str):
            pruner = Pruner() if pruner == "auto" else create_pruner(pruner)
        if sampler == "auto":
            sampler = Sampler(options.seed)
        elif isinstance(sampler, str):
            # A QMC sequence continues under its seed; others would repeat their first samples.
            seed = (
                options.seed if sampler == "qmc" else derive_seed(options.seed, len(history.trials))
            )
            sampler = create_sampler(sampler, seed)
        elif stored:
            sampler.reseed_rng()
        self.study = MemoryStudy(history.directions, sampler, pruner)
        self._uses_seconds = options.is_timed and isinstance(sampler, Sampler)
        seconds = {trial.number: trial.seconds for trial in history.trials}
        for frozen in stored:
            if self._uses_seconds and frozen.number in seconds:
                frozen.user_attrs.setdefault("cost", seconds[frozen.number])
            self.study.load_trial(frozen, is_hidden=frozen.number not in seconds)
        if state:
            # An object may have a larger grid than the last run's.
            self.study.restore_state(state, is_same_sampler=isinstance(options.sampler, str))
        self._state, self._save_state = self.study.dump_state(), save_state
        self._live_trials: dict[Trial, optuna.Trial] = {}
        self._ids: dict[Trial, int] = {}
        self._queues = {
            "user": list(options.queued),
            "inherited": list(options.inherited[:INHERITED_START_COUNT]),
        }
        for trial in [*history.trials, *history.pending_retries.values()]:
            del self._queues.get(trial.origin, [])[:1]

    def propose(self, seconds_limit: float = math.inf, time_left: float = 1.0) -> Proposal | None:
        if self.study.is_stopped and not self.study.is_exhausted:
            return None
        for void in self._history.pending_retries.values():
            return Proposal(dict(void.params), void.origin, retry_of=void.number)
        for origin, queue in self._queues.items():
            if queue:
                return Proposal(dict(queue[0]), origin)
        if self.study.enqueued:
            return Proposal(dict(self.study.enqueued[0][0]), "enqueued")
        return None if self.study.is_exhausted else Proposal({}, "sampler")

    def on_trial_start(self, trial: Trial) -> None:
        if self._options.sampler in _RESEEDED_SAMPLERS:
            self.study.sampler = create_sampler(
                self._options.sampler, derive_seed(self._options.seed, trial.number)
            )
        if trial.retry_of is None:
            live = self.study.start_trial(trial.params)
            del self._queues.get(trial.origin, [])[:1]
            if trial.origin == "enqueued":
                for key, value in (self.study.enqueued.popleft()[1] or {}).items():
                    live.set_user_attr(key, value)
        else:
            live = self.study.start_retry(trial.retry_of)
        self._live_trials[trial], self._ids[trial] = live, live.number

    def on_trial_call(self, trial: Trial, call: Call) -> Any:
        live = self._live_trials[trial]
        if call.target != "trial":
            member = getattr(self.study if call.target == "study" else live.storage, call.name)
            return member(*call.args, **call.kwargs) if callable(member) else member
        if trial.origin == "inherited" and call.name.startswith("suggest_"):
            self._fit_inherited_value(live, call)
        member = getattr(live, call.name)
        result = member(*call.args, **call.kwargs) if callable(member) else member
        if call.name == "report":
            trial.curve.setdefault(call.args[1], call.args[0])
        return result

    def on_trial_result(self, trial: Trial) -> None:
        live = self._live_trials.pop(trial)
        trial.user_attrs = live.user_attrs
        if self._uses_seconds and "cost" not in trial.user_attrs:
            live.set_user_attr("cost", trial.seconds)  # for the sampler only: it is not stored
        self.study.end_trial(live, trial, self._history.is_void(trial))
        frozen = self.get_snapshot(trial)
        unused = frozen.system_attrs.get("fixed_params", {}).keys() - frozen.params.keys()
        if unused and trial.origin == "user" and trial.ending == "finished":
            trial.reason = f"the objective did not ask for {', '.join(sorted(unused))} from --try"
        trial.params, trial.literal_names = frozen.params, list_literal_names(frozen)
        trial.is_feasible = all(value <= 0 for value in frozen.constraints.values())

    def on_trial_end(self, trial: Trial) -> None:
        if (state := self.study.dump_state()) != self._state:
            self._save_state(to_json_value(state))
            self._state = state

    def get_snapshot(self, trial: Trial) -> FrozenTrial:
        frozen = copy.copy(self.study.storage.get_trial(self._ids[trial]))
        frozen.system_attrs = to_json_value(frozen.system_attrs)
        if trial.ending:
            frozen.user_attrs = trial.user_attrs
        return frozen

    def count_waiting_configs(self) -> int:
        return len(self._queues["user"])

    def get_stop_reason(self) -> str | None:
        is_stopped = self.study.is_stopped and not self.study.is_exhausted
        return "the objective stopped the study" if is_stopped else None

    def _fit_inherited_value(self, live: optuna.Trial, call: Call) -> None:
        """Moves another study's value into the range that is now requested, or discards it."""
        name, *bounds = call.args
        fixed = live.storage.get_trial_system_attrs(live.number).get("fixed_params", {})
        if name not in fixed:
            return
        if call.name == "suggest_categorical":
            if fixed[name] not in bounds[0]:
                del fixed[name]
        elif is_number(fixed[name]) and bounds[0] < bounds[1]:
            fixed[name] = Range(*bounds, **call.kwargs).find_nearest(fixed[name])
        else:
            del fixed[name]
