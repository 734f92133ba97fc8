"""When a study stops."""

from dataclasses import dataclass
from typing import Self

from hpo.formatting import format_quantity
from hpo.metrics import StudyMetric, format_score, orient_score
from hpo.outcome import NORMAL_ENDINGS
from hpo.search.history import History
from hpo.settings.study import Settings

DEFAULT_SECONDS = 60.0
MIN_DEFAULT_TRIALS = 3  # that a run without a budget waits for, however long they take
_MAX_ERRORS_WITHOUT_SUCCESS = 10
_MAX_CONSECUTIVE_FAILURES = 100


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    seconds: float | None = None
    is_strict: bool = True  # False for the default time, which yields to the first few trials
    target: float | None = None
    patience: int | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        is_default = settings.trials is None and settings.time is None
        seconds = DEFAULT_SECONDS if is_default else settings.time
        return cls(settings.trials, seconds, not is_default, settings.target, settings.patience)

    def allows_trial(self, history: History) -> bool:
        return self.trials is None or history.counted + len(history.running) < self.trials

    def get_stop_reason(self, history: History, metric: StudyMetric) -> str | None:
        """Why to stop now, even though trials may be running."""
        if self.trials is not None and history.counted >= self.trials:
            return f"the study has {format_quantity(history.counted, 'trial')}"
        if not history.leaders:
            return None
        if self.target is not None:
            direction, best = history.directions[0], history.leaders[0].values[0]
            if orient_score(direction, best) <= orient_score(direction, self.target):
                return f"the target of {format_score(metric, self.target)} is reached"
        if self.patience and history.count_since_improvement() >= self.patience:
            return f"{format_quantity(self.patience, 'trial')} in a row brought no gain"
        return None


def is_failing_repeatedly(history: History, first_number: int) -> bool:
    """Whether this run's trials, those from `first_number` on, give no reason to continue."""
    recent = history.trials[-2 * _MAX_CONSECUTIVE_FAILURES :]
    endings = [trial.ending for trial in recent if trial.number >= first_number and trial.ending]
    streak = endings[-_MAX_CONSECUTIVE_FAILURES:]
    if len(streak) == _MAX_CONSECUTIVE_FAILURES and set(streak).isdisjoint(NORMAL_ENDINGS):
        return True
    if history.leaders or not set(endings).isdisjoint(NORMAL_ENDINGS):
        return False
    return sum(ending != "unfit" for ending in endings) >= _MAX_ERRORS_WITHOUT_SUCCESS
