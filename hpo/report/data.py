"""What the report reads from a study."""

from typing import Literal

from optuna.distributions import FloatDistribution, IntDistribution

from hpo.export.table import list_parameter_names
from hpo.metrics import format_scores
from hpo.report.summary import find_baseline, list_metric_names
from hpo.search.ranking import rank_trials
from hpo.space.domains import Choice, Range, is_number
from hpo.store.records import Trial
from hpo.store.study import StoredStudy
from hpo.study.winner import find_front, find_winner

Scale = Literal["categorical", "linear", "log"]

_STATES = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed", "RUNNING": "running"}
_MAX_MARKER_TRIALS = 600  # beyond that, figures show the trials' density


class ReportData:
    """A snapshot of a study, read once for the whole report."""

    def __init__(self, study: StoredStudy) -> None:
        self.study = study
        self.metric, self.directions = study.record.metric, study.record.directions
        self.objective_names = [
            f"validation {name.replace('_', ' ')}" if study.record.data else name
            for name in list_metric_names(study)
        ]
        self.trials = study.read_trials()
        self.winner = find_winner(study, self.trials)
        self.front = find_front(study, self.trials) if self.directions[1:] else None
        self.complete = rank_trials(self.directions, self.trials)
        self.infeasible = [t for t in self.trials if format_trial_status(t) == "infeasible"]
        self.is_large = len(self.trials) > _MAX_MARKER_TRIALS
        self.baseline = find_baseline(study, self.winner)
        self.captions = {trial: self._format_caption(trial) for trial in self.trials}
        # `repr` separates 1 from True, and accepts the choices that are not hashable.
        self.varied_parameters = [
            name
            for name in list_parameter_names(self.trials)
            if len({repr(trial.params[name]) for trial in self.trials if name in trial.params}) > 1
        ]
        self.scales = {name: self._find_scale(name) for name in self.varied_parameters}

    @property
    def is_keras_tuner(self) -> bool:
        return "keras-tuner" in self.study.record.versions

    @property
    def fold_count(self) -> int:
        return self.study.record.data.folds if self.study.record.data else 1

    def _format_caption(self, trial: Trial) -> str:
        caption = f"trial {trial.number}: {format_scores(self.metric, trial.values)}"
        if trial.state != "COMPLETE":
            return f"{caption}, {trial.ending or 'running'}"
        return caption if trial.is_feasible else f"{caption}, infeasible"

    def _find_scale(self, name: str) -> Scale:
        trials = [trial for trial in self.trials if name in trial.params]
        numbers = [value for trial in trials if is_number(value := trial.params[name])]
        if len(numbers) < len(trials):
            return "categorical"
        if space := self.study.space:
            domains = [case.domain for case in space.cases.get(name, ())]
            if domains and all(isinstance(domain, Choice) for domain in domains):
                return "categorical"
            is_log = not domains or any(isinstance(d, Range) and d.log for d in domains)
        else:
            # Optuna requires one kind of distribution, and one `log`, for a name in all trials.
            frozen = self.study.reader.load(trials[0].number)
            distribution = frozen.distributions[name] if frozen else None
            if not isinstance(distribution, FloatDistribution | IntDistribution):
                return "categorical"
            is_log = distribution.log
        return "log" if is_log and min(numbers) > 0 else "linear"


def format_trial_status(trial: Trial) -> str:
    """Return the display status. Optuna's FAIL also covers trials interrupted by a run's end."""
    if trial.state == "COMPLETE" and not trial.is_feasible:
        return "infeasible"
    return "cut off" if trial.ending == "interrupted" else _STATES[trial.state]
