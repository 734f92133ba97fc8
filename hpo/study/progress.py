"""What a run reports while it is running."""

from dataclasses import dataclass

from hpo.metrics import StudyMetric
from hpo.store.records import Trial
from hpo.workers.dispatcher import Task


@dataclass(frozen=True)
class RunStatus:
    metric: StudyMetric
    elapsed: float
    done: float  # the share of the budget
    counted: int
    leaders: list[Trial]
    tasks: list[Task]


class ProgressReporter:
    """Shows nothing; each interface overrides what it shows."""

    def write_note(self, text: str) -> None:
        pass

    def on_trial_end(self, trial: Trial, metric: StudyMetric, is_leader: bool) -> None:
        pass

    def on_status(self, status: RunStatus) -> None:
        """Called several times a second. Raising KeyboardInterrupt ends the run cleanly."""
