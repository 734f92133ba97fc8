"""A declared space's `Search`: the scheduler, and Optuna's sampler or pruner if one is given."""

import math
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from hpo.search.declared.pruning import should_prune
from hpo.search.declared.scheduler import Scheduler
from hpo.search.history import History
from hpo.search.interface import Proposal, SearchOptions, SpaceProblem
from hpo.search.memory_study import MemoryStudy
from hpo.search.stock import create_pruner, create_sampler, derive_seed
from hpo.space.distributions import CaseSpace, get_distributions
from hpo.space.parameters import Params
from hpo.store.records import Trial
from hpo.workers.protocol import Call

_ANY_LENGTH = FloatDistribution(1e-9, 1e5, log=True)
_OWN_SAMPLERS = ("auto", "random", "grid")  # which `Scheduler` implements
_MAX_REJECTED_SAMPLES = 100


class SpaceSearch:
    """A `Search`."""

    def __init__(self, problem: SpaceProblem, options: SearchOptions, history: History) -> None:
        self._problem = problem
        self._options = options
        self._history = history
        self._distributions = {problem.fidelity: _ANY_LENGTH} | get_distributions(problem.space)
        uses_sampler = options.sampler not in _OWN_SAMPLERS
        self._optuna = None
        if uses_sampler or options.pruner != "auto":
            self._optuna = _OptunaAdapter(problem, options, history, uses_sampler)
        sample = self._optuna.sample if self._optuna and uses_sampler else None
        self._scheduler = Scheduler(problem, options, history, sample)
        self._thread_pools = ThreadpoolController()
        self.min_rejected_seconds = math.inf
        self.min_rejected_size: int | None = None

    def propose(self, seconds_limit: float = math.inf, time_left: float = 1.0) -> Proposal | None:
        # The matrices are small, and idle threads would spin on the workers' cores.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            proposal = self._scheduler.propose(seconds_limit, time_left)
        self.min_rejected_seconds = self._scheduler.min_rejected_seconds
        self.min_rejected_size = self._scheduler.min_rejected_size
        return proposal

    def on_trial_start(self, trial: Trial) -> None:
        self._scheduler.on_trial_start(trial)
        if self._optuna:
            self._optuna.start_trial(trial)

    def on_trial_call(self, trial: Trial, call: Call) -> Any:
        if call.name == "report":
            score, step = call.args
            trial.curve[step] = score
            return None
        # Optuna's sampler sees the curve under any pruner.
        is_pruned = self._optuna and self._optuna.should_prune(trial, max(trial.curve))
        if self._options.pruner != "auto":
            return is_pruned
        return should_prune(trial, self._history, self._problem, self._options.pareto)

    def on_trial_result(self, trial: Trial) -> None:
        if self._optuna:
            self._optuna.end_trial(trial)

    def on_trial_end(self, trial: Trial) -> None:
        self._scheduler.on_trial_end(trial)

    def get_snapshot(self, trial: Trial) -> FrozenTrial:
        distributions = {name: self._distributions[name] for name in trial.params}
        params = {  # as they are read back, such as 2.0 for 2 in a range of real numbers
            name: distribution.to_external_repr(distribution.to_internal_repr(trial.params[name]))
            for name, distribution in distributions.items()
        }
        return optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions
        )

    def count_waiting_configs(self) -> int:
        queued = (proposal for proposal in self._scheduler.queue if proposal.origin == "user")
        return sum(not self._scheduler.has_tried(proposal.params) for proposal in queued)

    def get_stop_reason(self) -> str | None:
        return None


class _OptunaAdapter:
    """Mirrors the trials in an Optuna study, for one of Optuna's samplers or pruners."""

    def __init__(
        self, problem: SpaceProblem, options: SearchOptions, history: History, uses_sampler: bool
    ) -> None:
        sampler, pruner = options.sampler if uses_sampler else "random", options.pruner
        if isinstance(sampler, str):
            sampler = create_sampler(sampler, options.seed)
        if isinstance(pruner, str):
            pruner = create_pruner(pruner, problem.step_range)
        self._study = MemoryStudy(history.directions, sampler, pruner)
        self._case_space = CaseSpace(problem.space)
        self._uses_sampler = uses_sampler
        self._options = options
        self._history = history
        self._live_trials: dict[Trial, optuna.Trial] = {}
        self._unused_sample: tuple[optuna.Trial, Params] | None = None
        for trial in history.trials:
            self.start_trial(trial)
            for step in trial.curve if trial.state == "PRUNED" else list(trial.curve)[:-1]:
                self.should_prune(trial, step)
            self.end_trial(trial)

    def sample(self) -> Iterator[Params]:
        """A sample stays on offer until a trial takes it, or the scheduler asks for the next."""
        seed = derive_seed(self._options.seed, len(self._history.trials))
        for index in range(_MAX_REJECTED_SAMPLES):
            if self._unused_sample is None:
                if self._study.is_stopped:
                    return
                if self._options.sampler == "tpe":
                    self._study.sampler = create_sampler("tpe", seed + index)
                live = self._study.start_trial()
                self._unused_sample = live, self._case_space.suggest_config(live)
            yield self._unused_sample[1]
            self._study.tell(self._unused_sample[0], state=TrialState.FAIL)
            self._unused_sample = None

    def start_trial(self, trial: Trial) -> None:
        values, distributions = self._case_space.convert_params(trial.params)
        if self._unused_sample and self._unused_sample[1].items() <= trial.params.items():
            live, self._unused_sample = self._unused_sample[0], None
            self._live_trials[trial] = live
            for name, distribution in distributions.items():  # as they were rounded
                value = distribution.to_internal_repr(values[name])
                self._study.storage.set_trial_param(live.number, name, value, distribution)
        elif self._uses_sampler:
            self._live_trials[trial] = self._study.start_trial(values)
            self._case_space.suggest_config(self._live_trials[trial])

    def should_prune(self, trial: Trial, step: int) -> bool:
        if trial not in self._live_trials:
            self._live_trials[trial] = self._study.start_trial()
        self._live_trials[trial].report(trial.curve[step], step)
        return self._live_trials[trial].should_prune()

    def end_trial(self, trial: Trial) -> None:
        if live := self._live_trials.pop(trial, None):
            self._study.end_trial(live, trial, self._history.is_void(trial))
